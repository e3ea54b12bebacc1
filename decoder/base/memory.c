#define STB_DS_IMPLEMENTATION
#include "decoder/base/memory.h"

#include "common/oom.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MIB (INT64_C(1) << 20)
#define USUAL_CEILING (16384 * MIB)

struct block {
    struct block *previous, *next;
};

static struct {
    pthread_mutex_t lock;
    bool is_shared;
    struct block blocks;
    size_t bytes, ceiling; /* `ceiling` is 0 until the first allocation */
} heap = {PTHREAD_MUTEX_INITIALIZER, false, {&heap.blocks, &heap.blocks}};

void memory_share(bool is_shared) {
    heap.is_shared = is_shared;
}

static void lock(void) {
    if (heap.is_shared)
        pthread_mutex_lock(&heap.lock);
}

static void unlock(void) {
    if (heap.is_shared)
        pthread_mutex_unlock(&heap.lock);
}

static size_t find_ceiling(void) {
    const char *given = getenv("RANKTRACE_DECODER_MB") ?: "";
    char *end, cgroup[CGROUP_NAME_BYTES];
    long long mebibytes = strtoll(given, &end, 10);
    if (!*end && mebibytes > 0)
        return least(mebibytes, INT64_MAX / MIB) * MIB;
    if (*given)
        fputs("ranktrace: RANKTRACE_DECODER_MB is not a whole number above 0, and is ignored\n", stderr);
    struct oom_fields oom;
    oom_read(&oom, cgroup);
    int64_t room = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (oom.limit > 0)
        room = least(room, oom.limit);
    return room > 0 ? least(USUAL_CEILING, room / 4 * 3) : USUAL_CEILING;
}

/* Each is called with the lock held, so that only one thread speaks. */
static _Noreturn void out_of_memory(size_t bytes) {
    fprintf(stderr, "ranktrace: out of memory (asked for %zu bytes)\n", bytes);
    _exit(2);
}

static _Noreturn void refuse(void) {
    fprintf(
        stderr,
        "ranktrace: these traces need more than %zu MiB of memory, the most that it takes here. Name fewer "
        "traces, leave out --full-history, or raise the limit with RANKTRACE_DECODER_MB\n",
        heap.ceiling / MIB);
    _exit(2);
}

static size_t cost_of(struct block *block) {
    return malloc_usable_size(block) + sizeof(size_t);
}

/* Takes `memory` out of the list, if there is any, and sets `bytes` aside for what replaces it. */
static struct block *unlink_block(void *memory, size_t bytes) {
    struct block *block = memory ? (struct block *)memory - 1 : NULL;
    lock();
    if (block) {
        block->previous->next = block->next;
        block->next->previous = block->previous;
        heap.bytes -= cost_of(block);
    }
    heap.ceiling = heap.ceiling ?: find_ceiling();
    if (bytes && (bytes > heap.ceiling || heap.bytes > heap.ceiling - bytes))
        refuse();
    heap.bytes += bytes;
    unlock();
    return block;
}

static void *link_block(struct block *block, size_t bytes) {
    lock();
    if (!block)
        out_of_memory(bytes);
    heap.bytes += cost_of(block) - bytes;
    *block = (struct block){&heap.blocks, heap.blocks.next};
    heap.blocks.next->previous = block;
    heap.blocks.next = block;
    unlock();
    return block + 1;
}

void *allocate(size_t count, size_t size) {
    size_t bytes = size && count > SIZE_MAX / size ? SIZE_MAX : count * size;
    unlink_block(NULL, bytes);
    return link_block(calloc(1, sizeof(struct block) + bytes), bytes);
}

void *reallocate(void *memory, size_t bytes) {
    struct block *block = unlink_block(memory, bytes);
    return link_block(realloc(block, sizeof *block + bytes), bytes);
}

void *duplicate(const void *memory, size_t bytes) {
    void *copy = reallocate(NULL, bytes);
    return bytes ? memcpy(copy, memory, bytes) : copy;
}

void release(void *memory) {
    if (memory)
        free(unlink_block(memory, 0));
}

void release_all(void) {
    for (struct block *block = heap.blocks.next, *next; block != &heap.blocks; block = next) {
        next = block->next;
        free(block);
    }
    heap.blocks = (struct block){&heap.blocks, &heap.blocks};
    heap.bytes = 0;
}

size_t memory_in_use(void) {
    return heap.bytes;
}

void *array_of(size_t count, size_t size, size_t spare_bytes) {
    stbds_array_header *header = reallocate(NULL, sizeof *header + count * size + spare_bytes);
    *header = (stbds_array_header){count, count};
    return header + 1;
}

void *array_trimmed(void *array, size_t size) {
    size_t count = arrlenu(array);
    if (count && count == arrcap(array))
        return array;
    void *copy = count ? memcpy(array_of(count, size, 0), array, count * size) : NULL;
    if (array)
        release(stbds_header(array));
    return copy;
}
