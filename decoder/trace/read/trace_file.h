/* The bytes of one trace file or ring, wherever they lie. */
#pragma once

#include "common/format.h"
#include "decoder/base/text.h"

struct trace_file {
    const char *path;     /* for messages too */
    const uint8_t *bytes; /* the contents if they are in memory, as an archive's member is; else NULL */
    uint64_t size;        /* of `bytes`, or within `pack` */
    const char *pack;     /* the file on disk that it is a stretch of, or NULL */
    uint64_t offset;      /* within `pack` */
    bool is_cut;          /* its archive or pack says that it was longer */
};

/* Never mapped, since a file that shrinks would raise SIGBUS. */
struct part_reader {
    const struct trace_file *part;
    int fd;
    uint64_t size;
};

/* 0 or a negative errno. Opens only regular files. */
int part_open(struct part_reader *reader, const struct trace_file *part);

/* Renews `size`, for a file that grows. */
void part_measure(struct part_reader *reader);

/* Returns how many bytes were there. */
size_t part_read(const struct part_reader *reader, void *to, size_t bytes, uint64_t offset);
void part_close(struct part_reader *reader);

/* For an error from part_open. A listed file may go with its process, which is no problem. */
bool part_has_just_gone(const struct trace_file *part, int error);
const char *part_error_text(int error);

/* What the headers of both kinds of file say. */
struct heading {
    struct identity identity;
    struct instant started;
    struct heartbeat heartbeat; /* `started`, if the heartbeat was being written or is damaged */
    bool is_ring;
};

/* NULL, or why this is no trace. */
const char *part_heading(const struct part_reader *reader, struct heading *heading);
