/* Turns the addresses in a trace into functions and source lines, where the binaries are at hand. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct source_place {
    const char *function; /* the innermost inlined function, demangled; "" if nothing names it */
    const char *file;     /* "" where there is no DWARF */
    int line;             /* 0 where there is no DWARF */
};

/* A cache of open modules, for one thread at a time. All zeros at first. */
struct symbols {
    struct open_module *modules;
};
void symbols_close(struct symbols *symbols);

/* Looks up the ELF virtual address `offset` in `module` or in its separate debug file. False, with `place`
 * emptied, if the file is gone, is no regular ELF file, or does not have `build_id` (hex, the first 20
 * bytes; "" matches only a file without one). The path may come from an untrusted trace. */
bool symbols_resolve(struct symbols *symbols, const char *module, const char *build_id, uint64_t offset,
                     struct source_place *place);
