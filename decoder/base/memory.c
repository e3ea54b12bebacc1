#define STB_DS_IMPLEMENTATION
#include "decoder/base/memory.h"

#include <stdio.h>
#include <string.h>

struct block {
    struct block *previous, *next;
};

static struct block blocks = {&blocks, &blocks};

static _Noreturn void out_of_memory(size_t bytes) {
    fprintf(stderr, "ranktrace: out of memory (asked for %zu bytes)\n", bytes);
    exit(2);
}

static void *link_block(struct block *block, size_t bytes) {
    if (!block)
        out_of_memory(bytes);
    *block = (struct block){&blocks, blocks.next};
    blocks.next->previous = block;
    blocks.next = block;
    return block + 1;
}

static struct block *unlink_block(void *memory) {
    if (!memory)
        return NULL;
    struct block *block = (struct block *)memory - 1;
    block->previous->next = block->next;
    block->next->previous = block->previous;
    return block;
}

void *allocate(size_t count, size_t size) {
    if (size && count > PTRDIFF_MAX / size)
        out_of_memory(SIZE_MAX);
    return link_block(calloc(1, sizeof(struct block) + count * size), count * size);
}

void *reallocate(void *memory, size_t bytes) {
    if (bytes > PTRDIFF_MAX)
        out_of_memory(bytes);
    return link_block(realloc(unlink_block(memory), sizeof(struct block) + bytes), bytes);
}

void *duplicate(const void *memory, size_t bytes) {
    void *copy = reallocate(NULL, bytes);
    return bytes ? memcpy(copy, memory, bytes) : copy;
}

void release(void *memory) {
    free(unlink_block(memory));
}

void release_all(void) {
    for (struct block *block = blocks.next, *next; block != &blocks; block = next) {
        next = block->next;
        free(block);
    }
    blocks = (struct block){&blocks, &blocks};
}
