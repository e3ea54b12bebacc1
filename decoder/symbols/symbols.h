/* Turns the addresses in a trace into functions and source lines, where the binaries are at hand.
 * Reads local files only. A `struct symbols` is for one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct source_place {
    char function[256]; /* the innermost inlined function, demangled; "" if nothing names it */
    char file[512];     /* "" where there is no DWARF */
    int line;           /* 0 where there is no DWARF */
};

/* A cache of open modules. symbols_new returns NULL when memory is short; symbols_free accepts NULL. */
struct symbols;
struct symbols *symbols_new(void);
void symbols_free(struct symbols *symbols);

/* Looks up the ELF virtual address `offset` in `module` or in its separate debug file. False, with `place`
 * emptied, if the file is gone, is no regular ELF file, or does not have `build_id` (hex, the first 20
 * bytes; "" matches only a file without one). The path may come from an untrusted trace. */
bool symbols_resolve(struct symbols *symbols, const char *module, const char *build_id, uint64_t offset,
                     struct source_place *place);

/* Writes a C++ name without its parameter list. Other names, and all names where libstdc++ is not
 * installed, are copied. Truncates to `size`. */
void symbols_demangle(const char *raw, char *out, size_t size);
