/* A process's memory, its loaded files and their symbols. */
#pragma once

#include "decoder/import/attach/target.h"

/* A place in native code. */
struct code_place {
    const char *module, *build_id;
    const char *function;                   /* mangled, or "" */
    uint64_t offset;                        /* as in the ELF file */
    uintptr_t function_start, function_end; /* in memory; 0 without a name */
};

void modules_open(struct target *target);   /* dwfl_end closes them */
void modules_record(struct target *target); /* opens Python too */
bool target_read(const struct target *target, uintptr_t address, void *to, size_t bytes);
uintptr_t target_symbol(void *target, const char *name); /* in the program, Python or the C library; or 0 */
struct code_place target_place(const struct target *target, uintptr_t address);
