#include "decoder/trace/write/tail.h"

#include "common/checkpoint.h"
#include "decoder/trace/read/blocks.h"
#include "decoder/trace/write/prune_tail.h"
#include "decoder/trace/write/trace_builder.h"

enum {
    SPARE_OPERATIONS = 32,
    FEWEST_OPERATIONS = 256,
    BYTES_FOR_OLDER_OPERATIONS = 1024,
    OPERATIONS_PER_TIME = 32,
};

static void collect(void *context, const struct record *record) {
    struct record **records = context, copy = *record;
    size_t field_bytes = record->field_count * sizeof *record->fields;
    char *bytes = reallocate(NULL, field_bytes + record->text_bytes);
    copy.fields = memcpy(bytes, record->fields, field_bytes);
    copy.text = record->text_bytes ? memcpy(bytes + field_bytes, record->text, record->text_bytes) : "";
    arrput(*records, copy);
}

static void free_records(struct record *records) {
    FOR_EACH_PTR (record, records)
        release((void *)record->fields);
    arrfree(records);
}

/* A gap is written by skipping a block's number. That shows only if a block follows, so one is begun. */
static void add_record(struct trace_builder *builder, const struct record *record) {
    bool is_gap = record->kind == KIND_GAP;
    if (is_gap) {
        trace_builder_flush(builder);
        builder->last_block++;
    }
    trace_builder_add(builder, is_gap ? &(struct record){.kind = KIND_RING_MARK} : record);
}

static struct trace_file finish(struct trace_builder *builder, const struct reading *reading) {
    trace_builder_flush(builder);
    builder->last_block += reading->end_is_lost; /* so that the copy lacks its end too */
    return trace_builder_finish(builder, reading->heartbeat, "");
}

struct trace_file copy_whole_trace(const struct process_files *process, const struct record *extra,
                                   uint32_t flags) {
    struct trace_builder builder;
    struct blocks blocks;
    struct record *in_ring = NULL;
    struct reading reading = process_files_read_ring(process, collect, &in_ring);
    reading.heartbeat.flags |= flags;
    trace_builder_start(&builder, &process->identity, process->started);
    blocks_load(&blocks, process, WHOLE_HISTORY);
    FOR_EACH_PTR (block, blocks.list)
        if (block->header.number <= reading.last_block) /* later ones repeat what was in the ring */
            trace_builder_copy(&builder, &block->header, block->payload);
    if (reading.damage && !reading.last_block)
        add_record(&builder, &(struct record){.kind = KIND_GAP});
    FOR_EACH_PTR (record, in_ring)
        add_record(&builder, record);
    FOR_EACH_PTR (record, extra)
        add_record(&builder, record);
    blocks_free(&blocks);
    free_records(in_ring);
    return finish(&builder, &reading);
}

/* Where the last `wanted` operations begin. */
static ptrdiff_t start_of_last(const struct record *records, int64_t wanted) {
    ptrdiff_t start = arrlen(records);
    for (int operations = 0; start && operations < wanted;)
        operations += (kind_info(records[--start].kind)->traits & OPERATION) != 0;
    return start;
}

/* After any checkpoint that the records begin with. A checkpoint would hide a gap, so none is passed over. */
static ptrdiff_t start_of_tail(const struct record *records, int64_t operations) {
    ptrdiff_t start = start_of_last(records, operations), retained = 0;
    while (retained < arrlen(records) && records[retained].depth == CHECKPOINT_DEPTH)
        retained++;
    for (ptrdiff_t i = retained; i < start; i++)
        if (records[i].kind == KIND_GAP)
            return i;
    return max64(start, retained);
}

static bool collect_if_retained(void *records, const struct record *record, bool open) {
    struct record retained = *record;
    retained.depth = CHECKPOINT_DEPTH;
    if (!open)
        collect(records, &retained);
    return true;
}

static bool collect_if_open(void *records, const struct record *record, bool open) {
    if (open)
        collect(records, record);
    return true;
}

/* An array of copies that stand for the records before `end`. From `recent` on it keeps each record of a
 * retained kind, not only the latest, so that operations can still be compared between ranks. Most of their
 * times are left out, since those would cost more than all the rest.  */
static struct record *checkpoint_of(const struct record *records, ptrdiff_t recent, ptrdiff_t end) {
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    struct record *copies = NULL;
    for (ptrdiff_t i = 0; i < recent; i++)
        checkpoint_note(checkpoint, &records[i]);
    checkpoint_each(checkpoint, collect_if_retained, &copies);
    for (ptrdiff_t i = recent, untimed = 0; i < end; i++) {
        const struct kind_info *info = kind_info(records[i].kind);
        checkpoint_note(checkpoint, &records[i]);
        if (!info->max_retained)
            continue;
        collect_if_retained(&copies, &records[i], false);
        bool is_plain_operation = info->traits & OPERATION && records[i].depth != CHECKPOINT_DEPTH;
        untimed = is_plain_operation ? (untimed + 1) % OPERATIONS_PER_TIME : 0;
        if (untimed > 1)
            arrlast(copies).time_ns = copies[arrlen(copies) - 2].time_ns;
    }
    checkpoint_each(checkpoint, collect_if_open, &copies);
    checkpoint_free(checkpoint);
    release(checkpoint);
    return copies;
}

struct cut {
    const struct process_files *process;
    struct reading reading;
    struct record *records; /* array */
    ptrdiff_t start;        /* of those that are kept as they are */
};

static struct trace_file tail_with(const struct cut *cut, int64_t operations) {
    ptrdiff_t recent = min64(start_of_last(cut->records, operations), cut->start);
    struct record *tail = cut->start ? checkpoint_of(cut->records, recent, cut->start) : NULL;
    ptrdiff_t retained = arrlen(tail); /* the later ones share their bytes with `cut` */
    for (ptrdiff_t i = cut->start; i < arrlen(cut->records); i++)
        arrput(tail, cut->records[i]);
    prune_tail(tail);
    struct trace_builder builder;
    trace_builder_start(&builder, &cut->process->identity, cut->process->started);
    builder.squeezes = true;
    builder.last_block = retained > 0; /* block 1 would say that the process began here */
    builder.flags = retained ? BLOCK_CHECKPOINT : 0;
    FOR_EACH_PTR (record, tail) {
        if (record - tail == retained) {
            trace_builder_flush(&builder);
            builder.flags = 0;
        }
        if (record->kind != KIND_RING_MARK)
            add_record(&builder, record);
    }
    arrsetlen(tail, (size_t)retained);
    free_records(tail);
    return finish(&builder, &cut->reading);
}

/* The last record is a sign of life, even if it is one that a tail leaves out. */
static void beat_at_last_record(struct instant *beat, const struct record *last) {
    int64_t later_ns = 0, realtime_ns = 0;
    if (__builtin_sub_overflow(last->time_ns, beat->monotonic_ns, &later_ns) || later_ns <= 0 ||
        __builtin_add_overflow(beat->realtime_ns, later_ns, &realtime_ns))
        return;
    beat->monotonic_ns = last->time_ns;
    beat->realtime_ns = realtime_ns;
}

struct trace_file copy_trace_tail(const struct process_files *process, int64_t unfinished,
                                  const struct record *extra, uint32_t flags) {
    struct cut cut = {.process = process};
    cut.reading = process_files_read(process, RECENT_OPERATIONS, collect, &cut.records);
    cut.reading.heartbeat.flags |= flags;
    if (cut.records)
        beat_at_last_record(&cut.reading.heartbeat.at, &arrlast(cut.records));
    cut.start = start_of_tail(cut.records, unfinished + SPARE_OPERATIONS);
    FOR_EACH_PTR (record, extra)
        collect(&cut.records, record);
    struct trace_file small = tail_with(&cut, FEWEST_OPERATIONS), large = {0};
    if (start_of_last(cut.records, RECENT_OPERATIONS) <
        min64(start_of_last(cut.records, FEWEST_OPERATIONS), cut.start))
        large = tail_with(&cut, RECENT_OPERATIONS);
    bool is_cheap = large.bytes && large.size <= small.size + BYTES_FOR_OLDER_OPERATIONS;
    release((void *)(is_cheap ? small : large).bytes);
    free_records(cut.records);
    return is_cheap ? large : small;
}
