#include "decoder/symbols/symbols.h"

#include "decoder/symbols/binary.h"
#include "decoder/symbols/spans.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MODULES = 128, DEEPEST_SCOPE = 256 };

struct module {
    char *path; /* NULL: the slot is free */
    uint64_t last_use;
    bool indexed;
    struct binary binary;
    struct spans functions; /* the value points to the name, inside the mapped file */
    struct spans units;     /* the value is the offset of the compilation unit's entry */
};

struct symbols {
    uint64_t uses;
    struct module modules[MODULES];
};

static void module_close(struct module *module) {
    if (!module->path)
        return;
    spans_free(&module->functions);
    spans_free(&module->units);
    binary_close(&module->binary);
    free(module->path);
    *module = (struct module){0};
}

struct symbols *symbols_new(void) {
    return calloc(1, sizeof(struct symbols));
}

void symbols_free(struct symbols *symbols) {
    for (size_t i = 0; symbols && i < MODULES; i++)
        module_close(&symbols->modules[i]);
    free(symbols);
}

static struct module *module_get(struct symbols *symbols, const char *path) {
    struct module *oldest = symbols->modules;
    for (struct module *module = symbols->modules; module < symbols->modules + MODULES; module++) {
        if (module->path && strcmp(module->path, path) == 0) {
            module->last_use = ++symbols->uses;
            return module;
        }
        if (module->last_use < oldest->last_use)
            oldest = module;
    }
    struct binary binary;
    if (!binary_open(&binary, path))
        return NULL;
    char *copy = strdup(path);
    if (!copy) {
        binary_close(&binary);
        return NULL;
    }
    module_close(oldest);
    *oldest = (struct module){.path = copy, .last_use = ++symbols->uses, .binary = binary};
    return oldest;
}

/* Of aliases, an exported one with few leading underscores is the name that callers wrote. */
static unsigned rank_alias(const char *name, const GElf_Sym *symbol) {
    return 2 * strspn(name, "_") + (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
}

static void index_functions(Elf *elf, struct spans *functions) {
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);
            if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
                continue;
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name)
                spans_add(functions, (struct span){.start = symbol.st_value,
                                                   .end = symbol.st_value + symbol.st_size,
                                                   .value = (uintptr_t)name,
                                                   .rank = rank_alias(name, &symbol)});
        }
    }
}

/* From the units themselves, since clang writes no .debug_aranges. dwarf_get_units is avoided because it
 * opens split debug files. */
static void index_units(Dwarf *dwarf, struct spans *units) {
    size_t header_size;
    for (Dwarf_Off at = 0, next; dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
         at = next) {
        Dwarf_Die unit;
        Dwarf_Addr base, start, end;
        if (!dwarf_offdie(dwarf, at + header_size, &unit))
            continue;
        for (ptrdiff_t i = 0; (i = dwarf_ranges(&unit, i, &base, &start, &end)) > 0;)
            if (start > 1) /* where linkers put the functions that they discard */
                spans_add(units, (struct span){.start = start, .end = end, .value = at + header_size});
    }
}

static void module_index(struct module *module) {
    binary_load_debug(&module->binary, module->path);
    index_functions(module->binary.elf, &module->functions);
    index_functions(module->binary.debug_elf, &module->functions);
    if (module->binary.dwarf)
        index_units(module->binary.dwarf, &module->units);
    spans_sort(&module->functions);
    spans_sort(&module->units);
    module->indexed = true;
}

static bool covers(Dwarf_Die *entry, uint64_t address) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t i = 0; (i = dwarf_ranges(entry, i, &base, &start, &end)) > 0;)
        if (start > 1 && address >= start && address < end)
            return true;
    return false;
}

/* Finds the innermost function under `scope` that covers the address. A lambda or a local class's method
 * can lie under a function that does not cover it: only a `thorough` search looks there. */
static bool find_function(Dwarf_Die *scope, uint64_t address, bool thorough, int depth, Dwarf_Die *found) {
    Dwarf_Die child;
    if (depth > DEEPEST_SCOPE || dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool inside = (is_function || tag == DW_TAG_lexical_block) && covers(&child, address);
        if ((inside || thorough || tag == DW_TAG_namespace) &&
            find_function(&child, address, thorough && !inside, depth + 1, found))
            return true;
        if (inside && is_function) {
            *found = child;
            return true;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static bool is_mangled(const char *name) {
    return name && strncmp(name, "_Z", 2) == 0;
}

/* Mangled names come first, as only they carry the namespace and class. */
static const char *name_function(Dwarf_Die *unit, uint64_t address, const char *symbol) {
    Dwarf_Die function;
    if (!find_function(unit, address, false, 0, &function) &&
        !find_function(unit, address, true, 0, &function))
        return symbol;
    const char *name = text_of(&function, DW_AT_linkage_name);
    if (!name)
        name = text_of(&function, DW_AT_MIPS_linkage_name);
    if (is_mangled(name))
        return name;
    if (dwarf_tag(&function) == DW_TAG_subprogram && is_mangled(symbol))
        return symbol;
    name = text_of(&function, DW_AT_name);
    return name ? name : symbol;
}

static void find_line(Dwarf_Die *unit, uint64_t address, struct source_place *place) {
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line;
    if (!file || dwarf_lineno(row, &line) != 0 || line <= 0)
        return;
    /* A relative build folder, as reproducible builds have, is already part of the name. */
    const char *folder = text_of(unit, DW_AT_comp_dir);
    if (file[0] != '/' && folder && folder[0] == '/')
        snprintf(place->file, sizeof place->file, "%s/%s", folder, file);
    else
        snprintf(place->file, sizeof place->file, "%s", file);
    place->line = line;
}

bool symbols_resolve(struct symbols *symbols, const char *module, const char *build_id, uint64_t offset,
                     struct source_place *place) {
    memset(place, 0, sizeof *place);
    struct module *opened = module_get(symbols, module);
    if (!opened || strcmp(opened->binary.build_id, build_id) != 0)
        return false;
    if (!opened->indexed)
        module_index(opened);

    const struct span *function = spans_find(&opened->functions, offset);
    const struct span *unit_span = spans_find(&opened->units, offset);
    const char *name = function ? (const char *)(uintptr_t)function->value : NULL;
    Dwarf_Die unit;
    if (unit_span && dwarf_offdie(opened->binary.dwarf, unit_span->value, &unit)) {
        name = name_function(&unit, offset, name);
        find_line(&unit, offset, place);
    }
    if (name)
        symbols_demangle(name, place->function, sizeof place->function);
    return true;
}
