/* The modules and functions that names.c has already looked up. */
#pragma once

#include "preload/unwind/modules.h"
#include "preload/unwind/place.h"

#include <link.h>

enum { NAMES_MODULES = 64, NAMES_FUNCTIONS = 1024, NAMES_BATCH = 2048 };

struct named_module {
    uint64_t serial; /* never reused */
    uintptr_t header;
    uint64_t inode;
    ElfW(Ehdr) elf;
    struct build_id build_id;
    char path[sizeof((struct native_place *)0)->module];
};

/* A run of addresses in one function, or in none if the name is empty. */
struct named_range {
    uint64_t module_serial;
    uintptr_t start, end;
};

/* Both caches are rings: the oldest entry makes room. */
struct names {
    size_t modules_added, functions_added;
    struct named_module modules[NAMES_MODULES];
    struct named_range ranges[NAMES_FUNCTIONS];
    char functions[NAMES_FUNCTIONS][sizeof((struct native_place *)0)->function];
    ElfW(Sym) batch[NAMES_BATCH];
};

static inline void names_forget(struct names *names) {
    names->modules_added = names->functions_added = 0;
}
