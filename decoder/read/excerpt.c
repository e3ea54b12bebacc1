#include "decoder/read/excerpt.h"

#include "common/carry.h"
#include "decoder/read/frames.h"
#include "decoder/read/trace_builder.h"

static void collect(void *context, const struct record *record) {
    struct record **records = context, copy = *record;
    size_t field_bytes = record->field_count * sizeof *record->fields;
    char *bytes = reallocate(NULL, field_bytes + record->text_bytes);
    copy.fields = memcpy(bytes, record->fields, field_bytes);
    copy.text = record->text_bytes ? memcpy(bytes + field_bytes, record->text, record->text_bytes) : "";
    arrput(*records, copy);
}

static void free_records(struct record *records) {
    EACH (record, records)
        release((void *)record->fields);
    arrfree(records);
}

/* A frame's number is left out, which shows only if another frame follows. */
static void add_gap(struct trace_builder *builder) {
    trace_builder_flush(builder);
    builder->last_frame++;
    trace_builder_add(builder, &(struct record){KIND_RING_MARK});
}

static void add_records(struct trace_builder *builder, const struct record *records, ptrdiff_t first) {
    for (ptrdiff_t i = first; i < arrlen(records); i++)
        if (records[i].kind == KIND_GAP)
            add_gap(builder);
        else
            trace_builder_add(builder, &records[i]);
}

static struct part finish(struct trace_builder *builder, const struct reading *reading,
                          const struct record *extra) {
    trace_builder_flush(builder);
    add_records(builder, extra, 0);
    trace_builder_flush(builder);
    if (reading->end_is_lost) /* a stray byte makes the copy cut short too */
        arrput(builder->bytes, 0);
    return trace_builder_finish(builder, reading->pulse, "");
}

struct part excerpt_whole(const struct source *source, const struct record *extra) {
    struct trace_builder builder;
    struct frames frames;
    struct record *in_ring = NULL;
    struct reading reading = source_read_ring(source, collect, &in_ring);
    trace_builder_start(&builder, &source->identity, source->started);
    frames_load(&frames, source, WHOLE_HISTORY);
    EACH (frame, frames.list)
        if (frame->header.number <= reading.last_frame) /* later ones repeat what was in the ring */
            trace_builder_copy(&builder, &frame->header, frame->payload);
    if (reading.damage && !reading.last_frame)
        add_gap(&builder);
    add_records(&builder, in_ring, 0);
    frames_free(&frames);
    free_records(in_ring);
    return finish(&builder, &reading, extra);
}

/* The first record that is kept as it is. A carry would hide a gap, so none is passed over. */
static ptrdiff_t start_of_tail(const struct record *records) {
    ptrdiff_t start = arrlen(records), carried = 0;
    for (int operations = 0; start && operations < RECENT_OPERATIONS;)
        operations += (kind_info(records[--start].kind)->traits & OPERATION) != 0;
    while (carried < arrlen(records) && records[carried].depth == CARRIED_DEPTH)
        carried++;
    for (ptrdiff_t i = carried; i < start; i++)
        if (records[i].kind == KIND_GAP)
            return i;
    return greatest(start, carried);
}

static bool add_carried(void *builder, const struct record *record, bool open) {
    struct record carried = *record;
    carried.depth = open ? record->depth : CARRIED_DEPTH;
    trace_builder_add(builder, &carried);
    return true;
}

static void add_carry(struct trace_builder *builder, const struct record *records, ptrdiff_t count) {
    struct carry *carry = allocate(1, sizeof *carry);
    for (ptrdiff_t i = 0; i < count; i++)
        carry_note(carry, &records[i]);
    builder->last_frame = 1; /* frame 1 would say that the process began here */
    builder->flags = FRAME_CARRY;
    carry_each(carry, add_carried, builder);
    trace_builder_flush(builder);
    builder->flags = 0;
    carry_free(carry);
    release(carry);
}

struct part excerpt_tail(const struct source *source, const struct record *extra) {
    struct trace_builder builder;
    struct record *records = NULL;
    struct reading reading = source_read(source, RECENT_OPERATIONS, collect, &records);
    ptrdiff_t start = start_of_tail(records);
    trace_builder_start(&builder, &source->identity, source->started);
    if (start)
        add_carry(&builder, records, start);
    add_records(&builder, records, start);
    free_records(records);
    return finish(&builder, &reading, extra);
}
