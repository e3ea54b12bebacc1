#include "decoder/import/attach/modules.h"

#include "common/hash.h"
#include "common/python/memory.h"
#include "decoder/symbols/binary.h"
#include "decoder/symbols/spans.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

bool target_read(const struct target *target, uintptr_t address, void *to, size_t bytes) {
    struct python_memory memory = python_memory_open(target->pid);
    bool was_read = python_memory_read(&memory, address, to, bytes);
    python_memory_close(&memory);
    return was_read;
}

/* Through the process's own root, since it may be in a container. No descriptor is kept. */
static int find_file(Dwfl_Module *module, void **target, const char *name, Dwarf_Addr base, char **path,
                     Elf **elf) {
    if (*name != '/' || ends_with(name, " (deleted)"))
        return dwfl_linux_proc_find_elf(module, target, name, base, path, elf);
    *elf = binary_open_elf(format("/proc/%d/root%s", ((const struct target *)*target)->pid, name));
    return -1;
}

/* libdw's own search may ask a debuginfod server. */
static int find_no_debug_file(UNUSED Dwfl_Module *module, UNUSED void **target, UNUSED const char *name,
                              UNUSED Dwarf_Addr base, UNUSED const char *path, UNUSED const char *link,
                              UNUSED GElf_Word crc, UNUSED char **found) {
    return -1;
}

static int list_module(Dwfl_Module *module, void **owner, UNUSED const char *path, UNUSED Dwarf_Addr start,
                       void *context) {
    struct target *target = context;
    *owner = target;
    arrput(target->module_list, module);
    return DWARF_CB_OK;
}

static const char *path_of(Dwfl_Module *module) {
    return dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
}

void modules_open(struct target *target) {
    static const Dwfl_Callbacks callbacks = {.find_elf = find_file, .find_debuginfo = find_no_debug_file};
    /* This needs the right to attach, as process_vm_readv does. */
    int fd = open(format("/proc/%d/mem", target->pid), O_RDONLY | O_CLOEXEC);
    target->attached.memory_error = fd < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    Dwfl *modules = dwfl_begin(&callbacks);
    if (!modules || dwfl_linux_proc_report(modules, target->pid) || dwfl_report_end(modules, NULL, NULL)) {
        dwfl_end(modules);
        return;
    }
    target->modules = modules;
    dwfl_getmodules(modules, list_module, target, 0);
}

struct indexed_module {
    const char *build_id;
    struct span *functions;
};

/* Ranks share their libraries, so each is indexed once. The names last until its first process is closed. */
static const struct indexed_module *index_of(const struct target *target, Dwfl_Module *module) {
    const unsigned char *id = NULL;
    int id_bytes = dwfl_module_build_id(module, &id, &(GElf_Addr){0});
    uint64_t key = hash_bytes(hash_text(0, path_of(module)), id, max64(id_bytes, 0));
    struct indexed_module *index = table_pointer(target->indexes, key);
    if (index)
        return index;
    index = NEW(struct indexed_module, .build_id = build_id_text(id, id_bytes));
    table_point(target->indexes, key, index);
    GElf_Sym symbol;
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++)
        spans_add_function(&index->functions,
                           dwfl_module_getsym_info(module, i, &symbol, &(GElf_Addr){0}, NULL, NULL, NULL),
                           &symbol);
    spans_sort(index->functions);
    return index;
}

struct code_place target_place(const struct target *target, uintptr_t address) {
    Dwfl_Module *module = dwfl_addrmodule(target->modules, address);
    if (!module)
        return (struct code_place){.module = "", .build_id = "", .function = ""};
    Dwarf_Addr bias; /* its start, if its file cannot be read */
    const char *path = dwfl_module_info(module, NULL, &bias, NULL, NULL, NULL, NULL, NULL);
    dwfl_module_getelf(module, &bias);
    const struct indexed_module *index = index_of(target, module);
    struct code_place place = {
        .module = path, .build_id = index->build_id, .function = "", .offset = address - bias};
    const struct span *function = spans_find(index->functions, place.offset);
    if (function) {
        place.function = function->name;
        place.function_start = function->start + bias;
        place.function_end = function->end + bias;
    }
    return place;
}

static uintptr_t module_symbol(Dwfl_Module *module, const char *wanted) {
    size_t length = strlen(wanted);
    for (int i = dwfl_module_getsymtab(module); i-- > 1;) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && symbol.st_shndx != SHN_UNDEF && !strncmp(name, wanted, length) &&
            (!name[length] || name[length] == '@'))
            return address;
    }
    return 0;
}

/* The program comes first: where it has a copy of a library's variable, that copy is the one in use. */
uintptr_t target_symbol(void *context, const char *name) {
    static const char *const libraries[] = {"libpython3", "libc.so", "libc-2"};
    const struct target *target = context;
    uintptr_t address = 0;
    FOR_EACH (module, target->module_list)
        if (!address && equal(path_of(module), target->program))
            address = module_symbol(module, name);
    for (size_t i = 0; i < COUNT(libraries); i++)
        FOR_EACH (module, target->module_list)
            if (!address && starts_with(base_name(path_of(module)), libraries[i]))
                address = module_symbol(module, name);
    return address;
}

/* From the banner among its constants, as ncclGetVersion would give it; or 0. */
static int nccl_version(Dwfl_Module *module) {
    static const char banner[] = "NCCL version 2.";
    Dwarf_Addr bias;
    Elf *elf = dwfl_module_getelf(module, &bias);
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names))
        return 0;
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        GElf_Shdr header;
        bool is_wanted =
            gelf_getshdr(section, &header) && equal(elf_strptr(elf, names, header.sh_name), ".rodata");
        const Elf_Data *data = is_wanted ? elf_rawdata(section, NULL) : NULL;
        const char *found =
            data && data->d_buf ? memmem(data->d_buf, data->d_size, banner, strlen(banner)) : NULL;
        int minor, patch;
        if (found && memchr(found, 0, (const char *)data->d_buf + data->d_size - found) &&
            sscanf(found + strlen(banner), "%2d.%2d", &minor, &patch) == 2)
            return 20000 + minor * 100 + patch;
    }
    return 0;
}

static void record_library(struct target *target, Dwfl_Module *module) {
    static const struct {
        const char *start;
        enum library library;
    } known[] = {{"libnccl.so", LIBRARY_NCCL},
                 {"libcuda.so", LIBRARY_CUDA},
                 {"libtorch_cpu.so", LIBRARY_TORCH},
                 {"libgloo", LIBRARY_GLOO},
                 {"libc.so", LIBRARY_LIBC}};
    for (size_t i = 0; i < COUNT(known); i++)
        if (starts_with(base_name(path_of(module)), known[i].start))
            synthetic_add(&target->trace, KIND_LIBRARY,
                          FIELDS(library, known[i].library, (int64_t)hash_text(0, path_of(module)),
                                 known[i].library == LIBRARY_NCCL ? nccl_version(module) : 0),
                          TEXTS(path_of(module)));
}

void modules_record(struct target *target) {
    struct python_other other = {.pid = target->pid, .find_symbol = target_symbol, .context = target};
    FOR_EACH (module, target->module_list) {
        const char *name = base_name(path_of(module));
        name += starts_with(name, "lib") ? strlen("lib") : 0;
        if (starts_with(name, "python3.") && !starts_with(name, "python3.so"))
            other.series = name + strlen("python");
        record_library(target, module);
    }
    enum python_status status = python_open_other(&target->python, &other);
    if (status != PYTHON_ABSENT)
        synthetic_add(&target->trace, KIND_LIBRARY, FIELDS(library, LIBRARY_PYTHON),
                      TEXTS("", target->python.version));
    if (status == PYTHON_UNKNOWN && !target->attached.memory_error)
        synthetic_add(&target->trace, KIND_NOTICE, FIELDS(notice, NOTICE_UNKNOWN_PYTHON),
                      TEXTS(target->python.refusal));
}
