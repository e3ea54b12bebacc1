/* A process's memory, its loaded files and their symbols. */
#include "common/hash.h"
#include "common/python/memory.h"
#include "decoder/import/attach/target.h"
#include "decoder/symbols/binary.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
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
static int find_no_debug_file(__attribute__((unused)) Dwfl_Module *module,
                              __attribute__((unused)) void **target, __attribute__((unused)) const char *name,
                              __attribute__((unused)) Dwarf_Addr base,
                              __attribute__((unused)) const char *path,
                              __attribute__((unused)) const char *link, __attribute__((unused)) GElf_Word crc,
                              __attribute__((unused)) char **found) {
    return -1;
}

struct module {
    Dwfl_Module *handle;
    void **target;
    const char *path;
};

static int list_module(Dwfl_Module *handle, void **target, const char *path,
                       __attribute__((unused)) Dwarf_Addr start, void *context) {
    struct module **modules = context;
    arrput(*modules, ((struct module){handle, target, path}));
    return DWARF_CB_OK;
}

static struct module *modules_of(const struct target *target) {
    struct module *modules = NULL;
    if (target->modules)
        dwfl_getmodules(target->modules, list_module, &modules, 0);
    return modules;
}

/* Either way of reading needs the right to attach. */
static int memory_error(pid_t pid) {
    int fd = open(format("/proc/%d/mem", pid), O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return close(fd), 0;
    return errno;
}

void modules_open(struct target *target) {
    static const Dwfl_Callbacks callbacks = {find_file, find_no_debug_file};
    target->attached.memory_error = memory_error(target->pid);
    target->modules = dwfl_begin(&callbacks);
    if (target->modules && (dwfl_linux_proc_report(target->modules, target->pid) ||
                            dwfl_report_end(target->modules, NULL, NULL)))
        modules_close(target);
    struct module *modules = modules_of(target);
    FOR_EACH_PTR (module, modules)
        *module->target = target;
}

void modules_close(struct target *target) {
    dwfl_end(target->modules);
    target->modules = NULL;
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
uintptr_t target_symbol(void *target, const char *name) {
    static const char *const libraries[] = {"libpython3", "libc.so", "libc-2"};
    const char *program = ((const struct target *)target)->program;
    struct module *modules = modules_of(target);
    uintptr_t address = 0;
    FOR_EACH_PTR (module, modules)
        if (!address && equal(module->path, program))
            address = module_symbol(module->handle, name);
    for (size_t i = 0; i < COUNT(libraries); i++)
        FOR_EACH_PTR (module, modules)
            if (!address && starts_with(base_name(module->path), libraries[i]))
                address = module_symbol(module->handle, name);
    arrfree(modules);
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
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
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

static void record_library(struct target *target, const struct module *module) {
    static const struct {
        const char *start;
        enum library library;
    } known[] = {{"libnccl.so", LIBRARY_NCCL},
                 {"libcuda.so", LIBRARY_CUDA},
                 {"libtorch_cpu.so", LIBRARY_TORCH},
                 {"libgloo", LIBRARY_GLOO},
                 {"libc.so", LIBRARY_LIBC}};
    for (size_t i = 0; i < COUNT(known); i++)
        if (starts_with(base_name(module->path), known[i].start))
            synthetic_add(&target->trace, KIND_LIBRARY,
                          FIELDS(library, known[i].library, (int64_t)hash_text(0, module->path),
                                 known[i].library == LIBRARY_NCCL ? nccl_version(module->handle) : 0),
                          TEXTS(module->path));
}

void modules_record(struct target *target) {
    struct python_other other = {target->pid, target_symbol, target};
    struct module *modules = modules_of(target);
    FOR_EACH_PTR (module, modules) {
        const char *name = base_name(module->path);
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
