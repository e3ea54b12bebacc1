/* Files of other programs that the catalog turns into traces. A converter's file ends with
 * REGISTER(converters, its_struct). */
#pragma once

#include "decoder/trace/read/trace_file.h"

enum { HEAD_BYTES = 4096, MAX_CONVERTED_FILE_BYTES = 256 << 20 };

struct converter {
    /* Asked of each file that is neither a trace nor an archive, on disk or in an archive. `head` is its
     * first HEAD_BYTES, or all of a shorter one. */
    bool (*recognizes)(const char *path, const uint8_t *head, size_t size);

    /* Called once, with all the files that it recognized (an array), each whole and in memory. The catalog
     * releases their bytes afterwards. Returns an array of trace files in memory, and adds "PATH: cause" to
     * the array *problems for each file that it could not use. */
    struct trace_file *(*convert)(const struct trace_file *files, const char ***problems);
};
