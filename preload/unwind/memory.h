/* Reads of this process's own memory that fail instead of faulting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MEMORY_PAGE = 4096, MEMORY_PAGES = 16 };

struct memory {
    pid_t thread;
    uintptr_t addresses[MEMORY_PAGES]; /* 0: the slot is empty */
    unsigned char pages[MEMORY_PAGES][MEMORY_PAGE];
};

/* Forgets the cached pages. Call it before the first read, on the thread that will read. */
void memory_reset(struct memory *memory);

bool memory_read(struct memory *memory, uintptr_t address, void *out, size_t size);
