#include "preload/unwind/names.h"

#include "preload/unwind/file.h"
#include "preload/unwind/workspace.h"

#include <errno.h>
#include <string.h>

enum { NAME_SIZE = sizeof((struct native_place *)0)->function };

/* A module's file. The vDSO has none, but is mapped whole. */
struct image {
    int descriptor;
    struct memory *memory;
    uintptr_t header;
};

struct search {
    uintptr_t address;
    uintptr_t start, end; /* around the address, with no function's edge in between */
    uint64_t size;        /* of the best symbol so far */
    char *name;           /* and its name; empty before the first */
};

static bool image_read(const struct image *image, uint64_t offset, void *out, size_t size) {
    if (image->descriptor < 0)
        return memory_read(image->memory, image->header + offset, out, size);
    return file_read(image->descriptor, offset, out, size) == (ssize_t)size;
}

/* The file may have been replaced since it was loaded. Inodes cannot tell: overlay filesystems show
 * different ones in the maps and to stat. */
static bool image_is_loaded(const struct image *image, const struct named_module *module) {
    const struct build_id *id = &module->build_id;
    ElfW(Ehdr) elf;
    unsigned char bytes[MODULES_BUILD_ID];
    return image_read(image, 0, &elf, sizeof elf) && memcmp(&elf, &module->elf, sizeof elf) == 0 &&
           image_read(image, id->file_offset, bytes, id->size) && memcmp(bytes, id->bytes, id->size) == 0;
}

static bool read_section(const struct image *image, const ElfW(Ehdr) * elf, size_t index,
                         ElfW(Shdr) * section) {
    return index < elf->e_shnum &&
           image_read(image, elf->e_shoff + index * sizeof *section, section, sizeof *section);
}

/* The smallest symbol wins, and among aliases the one with the fewest leading underscores. */
static void consider(const struct image *image, const ElfW(Shdr) * strings, const ElfW(Sym) * symbol,
                     struct search *search) {
    char name[NAME_SIZE] = "";
    if (symbol->st_name >= strings->sh_size || (search->name[0] && symbol->st_size > search->size))
        return;
    uint64_t left = strings->sh_size - symbol->st_name;
    if (!image_read(image, strings->sh_offset + symbol->st_name, name,
                    left < sizeof name ? left : sizeof name - 1))
        return;
    if (!search->name[0] || symbol->st_size < search->size || strspn(name, "_") < strspn(search->name, "_")) {
        search->size = symbol->st_size;
        memcpy(search->name, name, sizeof name);
    }
}

static void narrow(struct search *search, uintptr_t edge) {
    if (edge - search->start >= search->end - search->start)
        return;
    if (edge <= search->address)
        search->start = edge;
    else
        search->end = edge;
}

static void search_table(const struct image *image, const ElfW(Shdr) * table, const ElfW(Shdr) * strings,
                         ElfW(Sym) * batch, struct search *search) {
    uint64_t total = table->sh_size / sizeof *batch;
    for (uint64_t done = 0; done < total; done += NAMES_BATCH) {
        size_t count = total - done < NAMES_BATCH ? total - done : NAMES_BATCH;
        if (!image_read(image, table->sh_offset + done * sizeof *batch, batch, count * sizeof *batch))
            return;
        for (const ElfW(Sym) *symbol = batch; symbol < batch + count; symbol++) {
            if (symbol->st_value >= search->end || symbol->st_value + symbol->st_size <= search->start)
                continue;
            int type = ELF64_ST_TYPE(symbol->st_info);
            if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF)
                continue;
            narrow(search, symbol->st_value);
            narrow(search, symbol->st_value + symbol->st_size);
            if (search->address - symbol->st_value < symbol->st_size)
                consider(image, strings, symbol, search);
        }
    }
}

static void search_image(const struct image *image, const ElfW(Ehdr) * elf, ElfW(Sym) * batch,
                         struct search *search) {
    ElfW(Shdr) section, strings, full = {0}, dynamic = {0};
    for (size_t i = 0; read_section(image, elf, i, &section); i++) {
        if (section.sh_type == SHT_SYMTAB)
            full = section;
        if (section.sh_type == SHT_DYNSYM)
            dynamic = section;
    }
    /* The exported names first: their table is the smaller. */
    if (read_section(image, elf, dynamic.sh_link, &strings))
        search_table(image, &dynamic, &strings, batch, search);
    if (!search->name[0] && read_section(image, elf, full.sh_link, &strings))
        search_table(image, &full, &strings, batch, search);
}

/* False if the file cannot be opened now, which says nothing about the next time. */
static bool search_module(struct workspace *workspace, const struct named_module *module,
                          struct search *search) {
    struct image image = {.descriptor = -1, .memory = &workspace->memory, .header = module->header};
    if (module->inode != 0) {
        image.descriptor = file_open(module->path);
        if (image.descriptor < 0)
            return false;
    }
    if (image_is_loaded(&image, module))
        search_image(&image, &module->elf, workspace->names.batch, search);
    if (image.descriptor >= 0)
        file_close(image.descriptor);
    return true;
}

static void name_function(struct workspace *workspace, const struct named_module *module,
                          struct native_place *place) {
    struct names *names = &workspace->names;
    for (size_t i = 0; i < names->functions_added && i < NAMES_FUNCTIONS; i++) {
        const struct named_range *range = &names->ranges[i];
        if (range->module_serial == module->serial && place->offset >= range->start &&
            place->offset < range->end) {
            memcpy(place->function, names->functions[i], NAME_SIZE);
            return;
        }
    }
    struct search search = {.address = place->offset, .end = UINTPTR_MAX, .name = place->function};
    if (search_module(workspace, module, &search)) {
        size_t slot = names->functions_added++ % NAMES_FUNCTIONS;
        names->ranges[slot] =
            (struct named_range){.module_serial = module->serial, .start = search.start, .end = search.end};
        memcpy(names->functions[slot], place->function, NAME_SIZE);
    }
}

static const struct named_module *name_module(struct workspace *workspace, const struct module *module,
                                              const struct build_id *id) {
    struct names *names = &workspace->names;
    ElfW(Ehdr) elf;
    if (!memory_read(&workspace->memory, module->header, &elf, sizeof elf))
        return NULL;
    /* dlopen reuses the addresses that dlclose frees. */
    for (size_t i = 0; i < names->modules_added && i < NAMES_MODULES; i++) {
        const struct named_module *known = &names->modules[i];
        if (known->header == module->header && known->inode == module->inode &&
            memcmp(&known->elf, &elf, sizeof elf) == 0 && known->build_id.size == id->size &&
            memcmp(known->build_id.bytes, id->bytes, id->size) == 0)
            return known;
    }
    struct named_module *added = &names->modules[names->modules_added % NAMES_MODULES];
    if (!modules_path(&workspace->modules, module, added->path, sizeof added->path))
        return NULL;
    added->serial = names->modules_added++;
    added->header = module->header;
    added->inode = module->inode;
    added->elf = elf;
    added->build_id = *id;
    return added;
}

static bool describe(struct workspace *workspace, uintptr_t pc, struct native_place *place) {
    static const char digits[] = "0123456789abcdef";
    struct module module;
    struct build_id id;
    if (!modules_find(&workspace->modules, &workspace->memory, pc, &module))
        return false;
    place->offset = pc - module.bias;
    modules_build_id(&workspace->memory, &module, &id);
    for (size_t i = 0; i < id.size; i++) {
        place->build_id[2 * i] = digits[id.bytes[i] >> 4];
        place->build_id[2 * i + 1] = digits[id.bytes[i] & 15];
    }
    const struct named_module *named = name_module(workspace, &module, &id);
    if (named) {
        memcpy(place->module, named->path, strlen(named->path));
        name_function(workspace, named, place);
    }
    return true;
}

bool native_describe(uintptr_t pc, struct native_place *place) {
    int saved_errno = errno;
    bool found = false;
    memset(place, 0, sizeof *place);
    struct workspace *workspace = workspace_claim();
    if (workspace) {
        found = describe(workspace, pc, place);
        workspace_release(workspace);
    }
    errno = saved_errno;
    return found;
}
