/* The records that are still in a ring, whether its process runs or is dead. */
#pragma once

#include "common/ring_walk.h"
#include "decoder/trace/read/trace_file.h"

struct ring_copy {
    struct trace_info info;
    struct chunk_cursor *cursors; /* array; each starts where the ring says that packing stopped */
    struct {
        uint64_t key; /* a chunk's serial */
        struct chunk_progress {
            int64_t packed, marked; /* bytes in the trace file, by the ring and by that file's marks */
            ptrdiff_t cursor;       /* or -1 */
        } value;
    } * chunks;
    uint64_t highest_mark; /* a serial */
    bool is_damaged;
};

/* False if the file is not the ring of the process with this id. */
bool ring_copy_take(struct ring_copy *copy, const struct trace_file *file, uint64_t id);

/* Skips what a `ring-mark` record shows to be in the trace file. */
void ring_copy_skip(struct ring_copy *copy, const struct mark_fields *mark);
void ring_copy_forget_marks(struct ring_copy *copy); /* after a gap, which may have held later ones */

/* Whether the ring says that more was packed than the `ring-mark` records in the blocks account for. */
bool ring_copy_is_ahead(const struct ring_copy *copy, bool saw_all_marks);
void ring_copy_free(struct ring_copy *copy);

/* Cuts a ring in allocated memory down to the chunks with records that are not packed. */
void ring_shrink(struct trace_file *file);
