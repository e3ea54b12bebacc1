#include "decoder/symbols/symbols.h"

#include "decoder/base/text.h"
#include "decoder/symbols/binary.h"
#include "decoder/symbols/demangle.h"
#include "decoder/symbols/spans.h"

#include <dwarf.h>

enum { MOST_OPEN_MODULES = 128, DEEPEST_SCOPE = 256 };

struct open_module {
    struct binary binary;
    bool is_indexed;
    struct span *functions, *units;
};

void symbols_close(struct symbols *symbols) {
    FOR_EACH_PTR (module, symbols->modules) {
        arrfree(module->functions);
        arrfree(module->units);
        binary_close(&module->binary);
    }
    arrfree(symbols->modules);
}

static struct open_module *open_module(struct symbols *symbols, const char *path) {
    FOR_EACH_PTR (module, symbols->modules)
        if (equal(module->binary.path, path))
            return module;
    Elf *elf = binary_open_elf(path);
    if (!elf)
        return NULL;
    if (arrlen(symbols->modules) == MOST_OPEN_MODULES)
        symbols_close(symbols);
    struct binary binary = {.path = format("%s", path), .build_id = binary_build_id(elf), .elf = elf};
    APPEND(symbols->modules, .binary = binary);
    return &arrlast(symbols->modules);
}

static void index_functions(Elf *elf, struct span **functions) {
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        for (int i = 0; table && gelf_getsym(table, i, &symbol); i++)
            spans_add_function(functions, elf_strptr(elf, header.sh_link, symbol.st_name), &symbol);
    }
}

/* From the units themselves, since clang writes no .debug_aranges. dwarf_get_units is avoided because it
 * opens split debug files. */
static void index_units(Dwarf *dwarf, struct span **units) {
    size_t header_size;
    for (Dwarf_Off at = 0, next; dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
         at = next) {
        Dwarf_Die unit;
        Dwarf_Addr base, start, end;
        if (!dwarf_offdie(dwarf, at + header_size, &unit))
            continue;
        for (ptrdiff_t i = 0; (i = dwarf_ranges(&unit, i, &base, &start, &end)) > 0;)
            if (start > 1 && start < end) /* linkers put the functions that they discard at 0 or 1 */
                APPEND(*units, .start = start, .end = end, .offset = at + header_size);
    }
}

static void index_module(struct open_module *module) {
    binary_load_debug(&module->binary);
    index_functions(module->binary.elf, &module->functions);
    index_functions(module->binary.debug_elf, &module->functions);
    if (module->binary.dwarf)
        index_units(module->binary.dwarf, &module->units);
    spans_sort(module->functions);
    spans_sort(module->units);
    module->is_indexed = true;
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
    return name && starts_with(name, "_Z");
}

/* Mangled names come first, as only they carry the namespace and class. */
static const char *name_function(Dwarf_Die *unit, uint64_t address, const char *symbol) {
    Dwarf_Die function;
    if (!find_function(unit, address, false, 0, &function) &&
        !find_function(unit, address, true, 0, &function))
        return symbol;
    const char *name = text_of(&function, DW_AT_linkage_name) ?: text_of(&function, DW_AT_MIPS_linkage_name);
    if (is_mangled(name))
        return name;
    if (dwarf_tag(&function) == DW_TAG_subprogram && is_mangled(symbol))
        return symbol;
    return text_of(&function, DW_AT_name) ?: symbol;
}

static void find_line(Dwarf_Die *unit, uint64_t address, struct source_place *place) {
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line;
    if (!file || dwarf_lineno(row, &line) != 0 || line <= 0)
        return;
    /* A relative build folder, as reproducible builds have, is already part of the name. */
    const char *folder = text_of(unit, DW_AT_comp_dir);
    bool needs_folder = file[0] != '/' && folder && folder[0] == '/';
    place->file = format("%.511s", needs_folder ? format("%s/%s", folder, file) : file);
    place->line = line;
}

bool symbols_resolve(struct symbols *symbols, const char *module, const char *build_id, uint64_t offset,
                     struct source_place *place) {
    *place = (struct source_place){.function = "", .file = ""};
    struct open_module *opened = open_module(symbols, module);
    if (!opened || !equal(opened->binary.build_id, build_id))
        return false;
    if (!opened->is_indexed)
        index_module(opened);
    const struct span *function = spans_find(opened->functions, offset);
    const struct span *unit_span = spans_find(opened->units, offset);
    const char *name = function ? function->name : NULL;
    Dwarf_Die unit;
    if (unit_span && dwarf_offdie(opened->binary.dwarf, unit_span->offset, &unit)) {
        name = name_function(&unit, offset, name);
        find_line(&unit, offset, place);
    }
    if (name)
        place->function = demangle(name);
    return true;
}
