/* A pack as lines of text, which survive a launcher that mixes its tasks' output, labels the lines or adds a
 * carriage return. Each line says which pack it is of, and where in it. */
#pragma once

#include "decoder/trace/read/trace_file.h"

#define PACK_LINE_MARK "RANKPACK:"

/* Follows the mark, in base64. With its newline a line has 512 bytes, which a pipe and Slurm keep whole. */
struct pack_line {
    uint64_t pack, offset; /* `pack` is random */
    uint32_t size;
    uint8_t data[348];
    uint64_t hash; /* of the fields above */
};
_Static_assert(sizeof(struct pack_line) == 376, "released layout");

/* What is written to the result goes to `fd`, a line at a time. NULL without memory. */
FILE *pack_lines_open(int fd);

/* Adds the text's lines to the array. False if one is torn beyond repair. */
bool pack_lines_read(const char *text, size_t size, struct pack_line **lines);

/* The packs, one after the other. Frees the lines. */
struct trace_file pack_lines_join(struct pack_line *lines, const char *path);
