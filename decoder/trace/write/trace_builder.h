/* Writes a trace file in memory. It adds no carry frames of its own. */
#pragma once

#include "common/codec.h"
#include "decoder/trace/read/trace_file.h"

struct trace_builder {
    uint8_t *bytes;      /* array */
    uint64_t last_frame; /* the next frame gets the number after this */
    uint32_t flags;      /* of the next frame */
    bool squeezes;       /* compresses harder, and far more slowly */
    struct encoder *encoder;
    struct buffer plain;
};

void trace_builder_start(struct trace_builder *builder, const struct identity *identity,
                         struct instant started);

/* The record must keep to MAX_RECORD_FIELDS and MAX_RECORD_TEXT. */
void trace_builder_add(struct trace_builder *builder, const struct record *record);

/* Likewise, but never ends the frame. */
void trace_builder_hold(struct trace_builder *builder, const struct record *record);

/* Makes a frame of the records added so far, if there are any. */
void trace_builder_flush(struct trace_builder *builder);

/* Appends a frame as it is, with its own number. */
void trace_builder_copy(struct trace_builder *builder, const struct frame_header *header,
                        const void *payload);

/* Ends the builder. The part's bytes can be released. */
struct trace_file trace_builder_finish(struct trace_builder *builder, struct heartbeat heartbeat,
                                       const char *path);
