/* Reads tar and zip archives and compressed files with libarchive. Nothing is written to disk. */
#pragma once

#include "decoder/trace/read/catalog.h"

/* How a file was come by. */
struct provenance {
    bool is_named;     /* by the user, who then expects a message if it is of no use */
    int archive_depth; /* how many archives it lies in */
};

/* A file that can only be read from start to end. */
struct stream {
    const char *path;
    uint64_t claimed_size;                                    /* or 0 */
    ptrdiff_t (*read)(void *context, void *to, size_t bytes); /* like read(2), but never interrupted */
    void *context;
};

/* False if reading failed; what came before that is used. */
typedef bool stream_loader(struct catalog *catalog, struct stream stream, struct provenance from);

/* Hands each member to `load`. Returns NULL, or why none can be read. Other problems go to the catalog. */
const char *archive_load(struct catalog *catalog, const struct trace_reader *reader, struct provenance from,
                         stream_loader *load);
