/* What the decoder accepts. docs/format.md lists these. */
#pragma once

#include <stdint.h>

enum {
    MAX_FOLDER_DEPTH = 64,
    MAX_ARCHIVE_DEPTH = 4,
    MAX_COMPRESSION_LAYERS = 2,
    MAX_FILES = 4000000,
    MAX_FILE_BYTES = 1 << 30, /* of a longer trace on disk, the end is read */
    MAX_RECENT_RECORDS = 8000000,
};
#define MAX_HELD_BYTES (UINT64_C(4) << 30)
#define MAX_UNPACKED_BYTES (UINT64_C(256) << 30)
