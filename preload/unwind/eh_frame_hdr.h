/* .eh_frame_hdr as every linker writes it: a header, and a table that is sorted by function. An entry is two
 * 32-bit offsets from the header, of a function and of its rules. */
#pragma once

#include "common/code_reader.h"
#include "preload/unwind/workspace.h"

enum { EH_TABLE_OFFSET = 12, EH_ENTRY_BYTES = 8 };

/* Finds the module around an address, and returns the number of entries in its table, or 0. */
static inline uint32_t eh_frame_hdr_find(struct workspace *workspace, uintptr_t address,
                                         struct module *module) {
    enum { ENCODING_SIZE = 0x07, ENCODING_4_BYTES = 0x03, ENCODING_DATA_RELATIVE_4_BYTES = 0x3b };
    struct {
        uint8_t version, pointer_encoding, count_encoding, entry_encoding;
        uint32_t pointer, count;
    } header;
    bool usable = modules_find(&workspace->modules, &workspace->memory, address, module) &&
                  memory_read(&workspace->memory, module->eh_frame_hdr, &header, sizeof header) &&
                  header.version == 1 && (header.pointer_encoding & ENCODING_SIZE) == ENCODING_4_BYTES &&
                  header.count_encoding == ENCODING_4_BYTES &&
                  header.entry_encoding == ENCODING_DATA_RELATIVE_4_BYTES;
    return usable ? header.count : 0;
}
