/* Opens a binary and its debug files, whose paths may come from an untrusted trace. Only regular local files
 * are opened. They are mapped, and their descriptors closed at once.
 *
 * libdwfl's own search is not used: it asks debuginfod for what it cannot find, and opens any path. */
#pragma once

#include <elfutils/libdw.h>

/* Every pointer after `elf` may be NULL. */
struct binary {
    const char *path, *build_id;
    Elf *elf;
    Elf *debug_elf;  /* the separate debug file */
    Elf *shared_elf; /* what dwz moved out of the debug information */
    Dwarf *dwarf, *shared_dwarf;
};

/* NULL unless the path names a regular ELF file. */
Elf *binary_open_elf(const char *path);

/* In hex, and cut to 20 bytes as the library records it. "" if `size` is not positive. */
char *build_id_text(const void *id, ssize_t size);
char *binary_build_id(Elf *elf);

void binary_load_debug(struct binary *binary);
void binary_close(struct binary *binary);
