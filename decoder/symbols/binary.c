#include "decoder/symbols/binary.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_ROOT "/usr/lib/debug"

/* Merely opening a device can act on it, so the type is checked before as well as after. Files in /proc
 * that block their readers claim to be empty. */
static bool could_be_elf(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf32_Ehdr);
}

__attribute__((format(printf, 1, 2))) static Elf *open_elf(const char *format, ...) {
    char path[PATH_MAX];
    struct stat status;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= (int)sizeof path || stat(path, &status) != 0 || !could_be_elf(&status))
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

static void format_build_id(const void *id, ssize_t size, char text[BUILD_ID_TEXT]) {
    text[0] = '\0';
    for (ssize_t i = 0; i < size && i < BUILD_ID_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)id)[i]);
}

static void read_build_id(Elf *elf, char text[BUILD_ID_TEXT]) {
    const void *id = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    format_build_id(id, size, text);
}

/* The CRC-32 of .gnu_debuglink. */
static uint32_t checksum(Elf *elf) {
    uint32_t table[256], crc = UINT32_MAX;
    size_t size = 0;
    const unsigned char *bytes = (const unsigned char *)elf_rawfile(elf, &size);
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    for (size_t i = 0; bytes && i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 0xff];
    return ~crc;
}

/* Keeps `elf` if it has the build id or, where that is empty, the checksum. Otherwise closes it. */
static Elf *if_matching(Elf *elf, const char *build_id, uint32_t crc) {
    char found[BUILD_ID_TEXT];
    if (!elf)
        return NULL;
    read_build_id(elf, found);
    if (build_id[0] ? strcmp(found, build_id) == 0 : checksum(elf) == crc)
        return elf;
    elf_end(elf);
    return NULL;
}

static Elf *open_by_build_id(const char *id) {
    if (!id[0])
        return NULL;
    return if_matching(open_elf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2), id, 0);
}

/* The length of a path's folder, with its slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static Elf *open_debug_file(const struct binary *binary, const char *path) {
    static const struct {
        const char *root, *subfolder;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    GElf_Word crc = 0;
    const char *name = dwelf_elf_gnu_debuglink(binary->elf, &crc);
    Elf *elf = open_by_build_id(binary->build_id);
    for (size_t i = 0; name && !elf && i < sizeof places / sizeof *places; i++) {
        elf = open_elf("%s%.*s%s%s", places[i].root, folder_length(path), path, places[i].subfolder, name);
        elf = if_matching(elf, binary->build_id, crc);
        /* The link may give the binary's own name, meaning a file in one of the later places. */
        if (i == 0 && elf && strcmp(name, path + folder_length(path)) == 0) {
            elf_end(elf);
            elf = NULL;
        }
    }
    return elf;
}

/* False if dwz's shared file is needed and missing. libdw would then open the path itself, unchecked. */
static bool attach_shared(struct binary *binary, const char *path) {
    const char *name = NULL;
    const void *id = NULL;
    char build_id[BUILD_ID_TEXT];
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &name, &id);
    if (size <= 0)
        return size == 0;
    format_build_id(id, size, build_id);
    int folder = name[0] == '/' ? 0 : folder_length(path);
    binary->shared_elf = open_by_build_id(build_id);
    if (!binary->shared_elf)
        binary->shared_elf = if_matching(open_elf("%.*s%s", folder, path, name), build_id, 0);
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

bool binary_open(struct binary *binary, const char *path) {
    *binary = (struct binary){.elf = open_elf("%s", path)};
    if (binary->elf)
        read_build_id(binary->elf, binary->build_id);
    return binary->elf != NULL;
}

void binary_load_debug(struct binary *binary, const char *path) {
    binary->dwarf = open_dwarf(binary->elf);
    if (!binary->dwarf && (binary->debug_elf = open_debug_file(binary, path)))
        binary->dwarf = open_dwarf(binary->debug_elf);
    if (binary->dwarf && !attach_shared(binary, path)) {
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
    *binary = (struct binary){0};
}
