/* An index of a module's functions or compilation units by address: add them to an stb_ds array, sort it
 * once, then look addresses up. libdwfl would scan the whole symbol table for each address. */
#pragma once

#include <gelf.h>

struct span {
    uint64_t start, end; /* as in the ELF file */
    uint64_t reach;      /* the highest end up to here, which bounds the search among nested spans */
    union {
        const char *name; /* of a function; it points into the mapped file */
        uint64_t offset;  /* of a unit's entry in the DWARF */
    };
    unsigned rank; /* among spans with the same range, the lowest wins */
};

/* Passes over a symbol that is not a function with a name and a size. */
void spans_add_function(struct span **spans, const char *name, const GElf_Sym *symbol);
void spans_sort(struct span *spans);

/* The innermost span that covers the address, or NULL. */
const struct span *spans_find(const struct span *spans, uint64_t address);
