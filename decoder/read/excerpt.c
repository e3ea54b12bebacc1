#include "decoder/read/excerpt.h"

#include "common/carry.h"
#include "decoder/read/frames.h"
#include "decoder/read/trace_builder.h"

enum { SPARE_OPERATIONS = 64 };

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
    builder->last_frame += reading->end_is_lost; /* so that the copy lacks its end too */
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

/* Where the last `wanted` operations begin. A carry would hide a gap, so none is passed over. */
static ptrdiff_t start_of_last(const struct record *records, int64_t wanted) {
    ptrdiff_t start = arrlen(records), carried = 0;
    for (int operations = 0; start && operations < wanted;)
        operations += (kind_info(records[--start].kind)->traits & OPERATION) != 0;
    while (carried < arrlen(records) && records[carried].depth == CARRIED_DEPTH)
        carried++;
    for (ptrdiff_t i = carried; i < start; i++)
        if (records[i].kind == KIND_GAP)
            return i;
    return greatest(start, carried);
}

static bool add_if_lasting(void *builder, const struct record *record, bool open) {
    struct record carried = *record;
    carried.depth = CARRIED_DEPTH;
    if (!open)
        trace_builder_add(builder, &carried);
    return true;
}

static bool add_if_open(void *builder, const struct record *record, bool open) {
    if (open)
        trace_builder_add(builder, record);
    return true;
}

/* Stands for the records before `end`. From `recent` on it keeps each record of a lasting kind, and not only
 * the latest, so that operations can still be compared between ranks. */
static void add_carry(struct trace_builder *builder, const struct record *records, ptrdiff_t recent,
                      ptrdiff_t end) {
    struct carry *carry = allocate(1, sizeof *carry);
    builder->last_frame = 1; /* frame 1 would say that the process began here */
    builder->flags = FRAME_CARRY;
    for (ptrdiff_t i = 0; i < recent; i++)
        carry_note(carry, &records[i]);
    carry_each(carry, add_if_lasting, builder);
    for (ptrdiff_t i = recent; i < end; i++) {
        carry_note(carry, &records[i]);
        if (kind_info(records[i].kind)->quota)
            add_if_lasting(builder, &records[i], false);
    }
    carry_each(carry, add_if_open, builder);
    trace_builder_flush(builder);
    builder->flags = 0;
    carry_free(carry);
    release(carry);
}

struct part excerpt_tail(const struct source *source, int64_t unfinished, const struct record *extra) {
    struct trace_builder builder;
    struct record *records = NULL;
    struct reading reading = source_read(source, RECENT_OPERATIONS, collect, &records);
    ptrdiff_t start = start_of_last(records, unfinished + SPARE_OPERATIONS);
    trace_builder_start(&builder, &source->identity, source->started);
    if (start)
        add_carry(&builder, records, least(start_of_last(records, RECENT_OPERATIONS), start), start);
    add_records(&builder, records, start);
    free_records(records);
    return finish(&builder, &reading, extra);
}
