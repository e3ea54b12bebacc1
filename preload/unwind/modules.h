/* Finds loaded code from /proc/self/maps and the ELF headers in memory. dl_iterate_phdr and dladdr would
 * take loader locks, which a forked child can inherit and a thread stuck in dlopen holds. */
#pragma once

#include "preload/unwind/memory.h"

enum { MODULES_MAPPINGS = 4096, MODULES_BUILD_ID = 20 };

/* An executable mapping. */
struct mapping {
    uintptr_t start, end;
    uintptr_t header; /* where its file's first page is mapped; 0 for anonymous memory */
    uint64_t inode;
};

struct modules {
    bool asked;   /* the kernel has been asked since modules_begin */
    bool current; /* and it answered */
    int64_t read_at_ms;
    size_t count;
    char text[8192];
    struct mapping mappings[MODULES_MAPPINGS]; /* sorted */
};

struct module {
    uintptr_t header, bias;
    uintptr_t code_start, code_end; /* the segment that holds the address asked for */
    uintptr_t eh_frame_hdr;         /* 0 if there is none */
    uint64_t inode;                 /* may be a second old */
};

struct build_id {
    uint64_t file_offset;
    size_t size;
    unsigned char bytes[MODULES_BUILD_ID];
};

/* Starts a run of look-ups, during which the mappings are read again at most once: when they are old or
 * fail to explain an address. If they cannot be read, as when descriptors run out, the old ones serve. */
void modules_begin(struct modules *modules);

bool modules_is_code(struct modules *modules, uintptr_t address);
bool modules_find(struct modules *modules, struct memory *memory, uintptr_t address, struct module *module);

/* Reads the mappings to get the path, so keep the answer. */
bool modules_path(struct modules *modules, const struct module *module, char *path, size_t size);

/* The size is 0 if the module has none. */
void modules_build_id(struct memory *memory, const struct module *module, struct build_id *id);
