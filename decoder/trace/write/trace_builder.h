/* Writes a trace file in memory. It adds no checkpoints of its own. */
#pragma once

#include "common/codec.h"
#include "decoder/trace/read/trace_file.h"

struct trace_builder {
    uint8_t *bytes;       /* array */
    uint64_t last_block;  /* the next block gets the number after this */
    uint32_t flags;       /* of the next block */
    bool squeezes;        /* compresses harder, and far more slowly */
    bool flushes_by_hand; /* a block does not end when it is large */
    struct encoder *encoder;
    struct buffer plain;
};

void trace_builder_start(struct trace_builder *builder, const struct identity *identity,
                         struct instant started);

/* The record must keep to MAX_RECORD_FIELDS and MAX_RECORD_TEXT. */
void trace_builder_add(struct trace_builder *builder, const struct record *record);

/* Makes a block of the records added so far, if there are any. */
void trace_builder_flush(struct trace_builder *builder);

/* Appends a block as it is, with its own number. */
void trace_builder_copy(struct trace_builder *builder, const struct block_header *header,
                        const void *payload);

/* Ends the builder. The file's bytes can be released. */
struct trace_file trace_builder_finish(struct trace_builder *builder, struct heartbeat heartbeat,
                                       const char *path);
