#include "preload/unwind/memory.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void memory_reset(struct memory *memory) {
    /* Not the pid: that names the main thread, which has no memory once it has exited. */
    memory->thread = syscall(SYS_gettid);
    memset(memory->addresses, 0, sizeof memory->addresses);
}

static const unsigned char *load_page(struct memory *memory, uintptr_t address) {
    size_t slot = address / MEMORY_PAGE % MEMORY_PAGES;
    if (address == 0)
        return NULL;
    if (memory->addresses[slot] != address) {
        struct iovec local = {.iov_base = memory->pages[slot], .iov_len = MEMORY_PAGE},
                     remote = {.iov_base = (void *)address, .iov_len = MEMORY_PAGE};
        memory->addresses[slot] = 0;
        if (process_vm_readv(memory->thread, &local, 1, &remote, 1, 0) != MEMORY_PAGE)
            return NULL;
        memory->addresses[slot] = address;
    }
    return memory->pages[slot];
}

bool memory_read(struct memory *memory, uintptr_t address, void *out, size_t size) {
    unsigned char *next = out;
    while (size > 0) {
        size_t within = address % MEMORY_PAGE;
        size_t part = size < MEMORY_PAGE - within ? size : MEMORY_PAGE - within;
        const unsigned char *page = load_page(memory, address - within);
        if (!page)
            return false;
        memcpy(next, page + within, part);
        next += part;
        address += part;
        size -= part;
    }
    return true;
}
