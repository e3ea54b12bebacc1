/* Opens a binary and its debug files. They are mapped and their descriptors closed at once.
 *
 * libdwfl is not used: it asks debuginfod for what it cannot find, and opens any path that it is told. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

enum { BUILD_ID_BYTES = 20, BUILD_ID_TEXT = 2 * BUILD_ID_BYTES + 1 };

/* Every pointer but `elf` may be NULL. */
struct binary {
    char build_id[BUILD_ID_TEXT];
    Elf *elf;
    Elf *debug_elf;  /* the separate debug file */
    Elf *shared_elf; /* what dwz moved out of the debug information */
    Dwarf *dwarf, *shared_dwarf;
};

/* False, with nothing to close, unless the path names a regular ELF file. */
bool binary_open(struct binary *binary, const char *path);
void binary_load_debug(struct binary *binary, const char *path);
void binary_close(struct binary *binary);
