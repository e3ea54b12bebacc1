/* Tells what a file is by its first bytes, and takes it into a catalog within the limits. Private to read/.
 */
#pragma once

#include "decoder/trace/read/catalog.h"
#include "decoder/trace/read/converter.h"
#include "decoder/trace/read/limits.h"

enum content { CONTENT_OTHER, CONTENT_TRACE, CONTENT_RING, CONTENT_PACK, CONTENT_ARCHIVE, CONTENT_FOREIGN };

struct place {
    bool is_named;     /* by the user, who then expects a message if it is of no use */
    int archive_depth; /* how many archives it lies in */
};

/* A file that is not named counts as an archive only if its suffix agrees: a PyTorch checkpoint is a zip. */
enum content content_of(const char *path, const uint8_t *head, size_t size, struct place place);

/* The part's bytes, if any, must be allocated, and the catalog takes them over. */
void intake_file(struct catalog *catalog, struct trace_file part, struct place place);

/* Reads like read(2), except that it is never interrupted. */
typedef ptrdiff_t stream_reader(void *context, void *to, size_t bytes);

/* Reads as much of a stream as its first bytes call for. `size` is what it claims to hold, or 0.
 * False if reading failed; what came before that is used. */
bool intake_stream(struct catalog *catalog, const char *path, uint64_t size, stream_reader *read,
                   void *context, struct place place);

void intake_problem(struct catalog *catalog, const char *path, const char *cause);
bool has_trace_name(const char *path);

/* Each is false once the catalog is over a limit. */
bool intake_count_file(struct catalog *catalog, const char *path);
bool intake_hold(struct catalog *catalog, const char *path, uint64_t bytes); /* in memory */
bool intake_count_unpacked(struct catalog *catalog, const char *path, uint64_t bytes);

/* catalog.c: catalog_add_part, for a part whose heading has been read. */
void catalog_add_headed(struct catalog *catalog, struct trace_file part, struct heading heading);

/* catalog.c: takes a pack's member, which stands for all of its process's files. */
void catalog_add_packed(struct catalog *catalog, struct trace_file part);

/* archive.c */
bool archive_has_magic(const uint8_t *head, size_t size);
bool archive_has_name(const char *path);
void archive_take(struct catalog *catalog, const struct part_reader *reader, struct place place);

/* stray_rings.c: takes the rings of a trace folder that lie elsewhere on this node, if its disk is full. */
void stray_rings_take(struct catalog *catalog, const char *directory);

/* pack.c */
bool pack_has_magic(const uint8_t *head, size_t size);
void pack_take(struct catalog *catalog, const struct part_reader *reader);
