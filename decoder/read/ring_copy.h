/* The records that are still in a ring, whether its process runs or is dead. */
#ifndef DECODER_READ_RING_COPY_H
#define DECODER_READ_RING_COPY_H

#include "common/ring_walk.h"
#include "decoder/read/part.h"

struct ring_copy {
    struct heading heading;
    struct chunk_cursor *cursors; /* array; each starts where the ring says that packing stopped */
};

/* False if the part is not the ring of the process with this id. */
bool ring_copy_take(struct ring_copy *copy, const struct part *part, uint64_t id);

/* Skips what a `ring-mark` record shows to be in the trace file. */
void ring_copy_skip(struct ring_copy *copy, const struct mark_fields *mark);
void ring_copy_free(struct ring_copy *copy);

#endif
