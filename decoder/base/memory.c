#define STB_DS_IMPLEMENTATION
#include "decoder/base/memory.h"

#include "common/oom.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MIB (INT64_C(1) << 20)
#define USUAL_CEILING (16384 * MIB)

enum { CREDIT_BYTES = 32 << 10 };

struct block {
    struct block *next;
    _Atomic uintptr_t back; /* the previous block's address, plus the number of their account */
};
_Static_assert(MEMORY_ACCOUNTS <= _Alignof(max_align_t), "an address leaves room for the number");

/* Each thread has its own, since one lock and one counter for all cost an eighth of a large job's time. */
static struct account {
    _Alignas(64) struct block head;
    pthread_mutex_t lock; /* of the list: any thread may release a block */
    int64_t credit;       /* counted in heap.bytes, and not used yet. Only for the account's thread. */
} accounts[MEMORY_ACCOUNTS];

static __thread unsigned own_account;

static struct {
    bool is_shared;
    int64_t ceiling; /* 0 until it is first needed */
    _Atomic int64_t bytes;
} heap;

static int64_t find_ceiling(void) {
    const char *given = getenv("RANKTRACE_DECODER_MB") ?: "";
    char *end, cgroup[CGROUP_NAME_BYTES];
    long long mebibytes = strtoll(given, &end, 10);
    if (!*end && mebibytes > 0)
        return min64(mebibytes, INT64_MAX / 4 / MIB) * MIB;
    if (*given)
        fputs("ranktrace: RANKTRACE_DECODER_MB is not a whole number above 0, and is ignored\n", stderr);
    struct oom_fields oom;
    oom_read(&oom, cgroup);
    int64_t room = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (oom.limit > 0)
        room = min64(room, oom.limit);
    return room > 0 ? min64(USUAL_CEILING, room / 4 * 3) : USUAL_CEILING;
}

void memory_share(bool is_shared) {
    heap.ceiling = heap.ceiling ?: find_ceiling();
    heap.is_shared = is_shared;
}

void memory_use_account(unsigned account) {
    own_account = account;
}

/* Lets only the first thread through. */
static void begin_last_words(void) {
    static pthread_mutex_t speaking = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&speaking);
}

static _Noreturn void out_of_memory(size_t bytes) {
    begin_last_words();
    fprintf(stderr, "ranktrace: out of memory (asked for %zu bytes)\n", bytes);
    _exit(2);
}

static _Noreturn void refuse(void) {
    begin_last_words();
    fprintf(
        stderr,
        "ranktrace: these traces need more than %zu MiB of memory, the most that it takes here. Name fewer "
        "traces, leave out --full-history, or raise the limit with RANKTRACE_DECODER_MB\n",
        (size_t)(heap.ceiling / MIB));
    _exit(2);
}

static void charge(int64_t bytes) {
    int64_t *credit = &accounts[own_account].credit;
    *credit -= bytes;
    if (*credit >= 0 && *credit <= 2 * CREDIT_BYTES)
        return;
    int64_t drawn = CREDIT_BYTES - *credit;
    *credit = CREDIT_BYTES;
    if (atomic_fetch_add(&heap.bytes, drawn) + drawn > heap.ceiling && drawn > 0)
        refuse();
}

/* Before the memory is asked for, so that a claim past the ceiling takes none. */
static void set_aside(size_t bytes) {
    if (!heap.ceiling)
        heap.ceiling = find_ceiling();
    if (bytes > (size_t)heap.ceiling)
        refuse();
    charge((int64_t)bytes);
}

static int64_t cost_of(struct block *block) {
    return (int64_t)(malloc_usable_size(block) + sizeof(size_t));
}

static struct account *lock(unsigned account) {
    if (heap.is_shared)
        pthread_mutex_lock(&accounts[account].lock);
    return &accounts[account];
}

static void unlock(struct account *account) {
    if (heap.is_shared)
        pthread_mutex_unlock(&account->lock);
}

static uintptr_t back_of(const struct block *block) {
    return atomic_load_explicit(&block->back, memory_order_relaxed);
}

static void point_back(struct block *block, uintptr_t back) {
    if (block)
        atomic_store_explicit(&block->back, back, memory_order_relaxed);
}

static struct block *unlink_block(void *memory) {
    struct block *block = (struct block *)memory - 1;
    unsigned number = back_of(block) % MEMORY_ACCOUNTS;
    struct account *account = lock(number);
    ((struct block *)(back_of(block) - number))->next = block->next; /* NOLINT(performance-no-int-to-ptr) */
    point_back(block->next, back_of(block));
    unlock(account);
    charge(-cost_of(block));
    return block;
}

/* `bytes` were set aside for it. */
static void *link_block(struct block *block, size_t bytes) {
    if (!block)
        out_of_memory(bytes);
    charge(cost_of(block) - (int64_t)bytes);
    struct account *account = lock(own_account);
    block->next = account->head.next;
    point_back(block, (uintptr_t)&account->head + own_account);
    point_back(block->next, (uintptr_t)block + own_account);
    account->head.next = block;
    unlock(account);
    return block + 1;
}

void *allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    set_aside(bytes);
    return link_block(calloc(1, sizeof(struct block) + bytes), bytes);
}

void *reallocate(void *memory, size_t bytes) {
    struct block *block = memory ? unlink_block(memory) : NULL;
    set_aside(bytes);
    return link_block(realloc(block, sizeof *block + bytes), bytes);
}

void *duplicate(const void *memory, size_t bytes) {
    void *copy = reallocate(NULL, bytes);
    return bytes ? memcpy(copy, memory, bytes) : copy;
}

void release(void *memory) {
    if (memory)
        free(unlink_block(memory));
}

void release_all(void) {
    for (struct account *account = accounts; account < accounts + MEMORY_ACCOUNTS; account++) {
        for (struct block *block = account->head.next, *next; block; block = next) {
            next = block->next;
            free(block);
        }
        account->head.next = NULL;
        account->credit = 0;
    }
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
