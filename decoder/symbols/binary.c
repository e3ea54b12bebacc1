#include "decoder/symbols/binary.h"

#include "decoder/base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
enum { BUILD_ID_BYTES = 20 };

/* Merely opening a device can act on it, so the type is checked before as well as after. Files in /proc
 * that block their readers claim to be empty. */
static bool could_be_elf(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf32_Ehdr);
}

Elf *binary_open_elf(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !could_be_elf(&status))
        return NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return NULL;
    Elf *elf = NULL;
    elf_version(EV_CURRENT);
    if (fstat(descriptor, &status) == 0 && could_be_elf(&status))
        elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)) {
        elf_end(elf);
        elf = NULL;
    }
    close(descriptor);
    return elf;
}

char *build_id_text(const void *id, ssize_t size) {
    char *text = format("%s", "");
    for (ssize_t i = 0; i < size && i < BUILD_ID_BYTES; i++)
        append(&text, "%02x", ((const unsigned char *)id)[i]);
    return text;
}

char *binary_build_id(Elf *elf) {
    const void *id = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    return build_id_text(id, size);
}

/* NULL unless the file has the build id or, where that is empty, the CRC-32 from .gnu_debuglink. */
static Elf *open_matching(const char *path, const char *build_id, uint32_t crc) {
    Elf *elf = binary_open_elf(path);
    size_t size = 0;
    const void *bytes = elf_rawfile(elf, &size);
    if (elf && (*build_id ? equal(binary_build_id(elf), build_id) : crc32_z(0, bytes, size) == crc))
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *open_by_build_id(const char *id) {
    return *id ? open_matching(format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2), id, 0) : NULL;
}

/* With its slash; "" for a bare name. */
static char *folder_of(const char *path) {
    return format("%.*s", (int)(base_name(path) - path), path);
}

static Elf *open_debug_file(const struct binary *binary) {
    GElf_Word crc = 0;
    const char *name = dwelf_elf_gnu_debuglink(binary->elf, &crc), *folder = folder_of(binary->path);
    const char *folders[] = {folder, format("%s.debug/", folder), format(DEBUG_ROOT "%s", folder)};
    Elf *elf = open_by_build_id(binary->build_id);
    for (size_t i = 0; name && !elf && i < COUNT(folders); i++) {
        const char *path = format("%s%s", folders[i], name);
        if (!equal(path, binary->path)) /* the link may give the binary's own name, meaning a later folder */
            elf = open_matching(path, binary->build_id, crc);
    }
    return elf;
}

/* False if dwz's shared file is needed and missing. libdw would then open the path itself, unchecked. */
static bool attach_shared(struct binary *binary) {
    const char *name = NULL;
    const void *id = NULL;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &name, &id);
    if (size <= 0)
        return size == 0;
    const char *build_id = build_id_text(id, size);
    const char *path = *name == '/' ? name : format("%s%s", folder_of(binary->path), name);
    binary->shared_elf = open_by_build_id(build_id) ?: open_matching(path, build_id, 0);
    if (binary->shared_elf)
        binary->shared_dwarf = dwarf_begin_elf(binary->shared_elf, DWARF_C_READ, NULL);
    if (!binary->shared_dwarf || dwelf_dwarf_gnu_debugaltlink(binary->shared_dwarf, &name, &id) != 0)
        return false;
    dwarf_setalt(binary->dwarf, binary->shared_dwarf);
    return true;
}

/* NULL unless there is a compilation unit: libdw is content with less. */
static Dwarf *open_dwarf(Elf *elf) {
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_Off next;
    if (dwarf && dwarf_nextcu(dwarf, 0, &next, NULL, NULL, NULL, NULL) == 0)
        return dwarf;
    dwarf_end(dwarf);
    return NULL;
}

void binary_load_debug(struct binary *binary) {
    binary->dwarf = open_dwarf(binary->elf);
    if (!binary->dwarf)
        binary->debug_elf = open_debug_file(binary);
    if (binary->debug_elf)
        binary->dwarf = open_dwarf(binary->debug_elf);
    if (binary->dwarf && !attach_shared(binary)) {
        dwarf_end(binary->dwarf);
        binary->dwarf = NULL;
    }
}

void binary_close(struct binary *binary) {
    dwarf_end(binary->dwarf);
    dwarf_end(binary->shared_dwarf);
    elf_end(binary->shared_elf);
    elf_end(binary->debug_elf);
    elf_end(binary->elf);
}
