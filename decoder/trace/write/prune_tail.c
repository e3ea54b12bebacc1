#include "decoder/trace/write/prune_tail.h"

#include "decoder/base/table.h"

enum { SNAPSHOTS_KEPT = 2 };

static int64_t field(const struct record *record, unsigned index) {
    return index < record->field_count ? record->fields[index] : 0;
}

#define FIELD(record, shape, name) field(record, offsetof(struct shape##_fields, name) / sizeof(int64_t))

static void drop(struct record *record) {
    record->kind = KIND_RING_MARK;
}

static bool is_quick_wait(const struct record *call) {
    const struct record *end = call + 1;
    return kind_info(call->kind)->shape == SHAPE_sync && call->kind != KIND_DEVICE_RESET &&
           end->kind == KIND_RETURN && end->thread == call->thread && end->depth == call->depth &&
           !FIELD(end, result, result);
}

static bool wait_alike(const struct record *a, const struct record *b) {
    return is_quick_wait(a) && is_quick_wait(b) && a->kind == b->kind && a->thread == b->thread &&
           a->depth == b->depth && FIELD(a, sync, handle) == FIELD(b, sync, handle) &&
           FIELD(a, sync, device) == FIELD(b, sync, device) &&
           FIELD(a, sync, direction) == FIELD(b, sync, direction) &&
           !FIELD(a, sync, bytes) == !FIELD(b, sync, bytes);
}

/* Of a row of copies or synchronisations, the first shows what had finished, and the last shows when. */
static void drop_repeated_waits(struct record *records) {
    for (ptrdiff_t first = 0; first + 5 < arrlen(records); first++)
        for (struct record *next = records + first + 2; next + 2 < &arrlast(records); next += 2) {
            if (!wait_alike(&records[first], next) || !wait_alike(&records[first], next + 2))
                break;
            drop(next);
            drop(next + 1);
        }
}

static void drop_old_snapshots(struct record *records) {
    int ends = 0;
    for (ptrdiff_t i = arrlen(records); i--;) {
        ends += records[i].kind == KIND_SNAPSHOT_END;
        if (ends > SNAPSHOTS_KEPT && kind_info(records[i].kind)->traits & OF_SNAPSHOT)
            drop(&records[i]);
    }
}

/* PyTorch makes over a hundred. A stream that nothing is known of counts as non-blocking anyway. */
static void drop_unused_streams(struct record *records) {
    struct table known = {0};
    FOR_EACH_PTR (record, records) {
        if (kind_info(record->kind)->traits & OPERATION)
            table_set(&known, FIELD(record, op, stream), true);
        else if (record->kind == KIND_EVENT_RECORD || record->kind == KIND_STREAM_WAIT)
            table_set(&known, FIELD(record, event, stream), true);
        else if (record->kind == KIND_STREAM_CREATE && known.count &&
                 FIELD(record, stream, flags) & STREAM_NON_BLOCKING &&
                 !table_number(&known, FIELD(record, stream, stream)))
            drop(record);
        else if (record->kind == KIND_STREAM_CREATE)
            table_set(&known, FIELD(record, stream, stream), true);
    }
    table_free(&known);
}

/* One Python frame stays in any case, to show that the process had Python. `ranktrace run` has no
 * frames, and holds source lines for its ranks. */
static void drop_unused_stacks(struct record *records) {
    struct table sites = {0}, frames = {0}, places = {0};
    bool has_python = false;
    FOR_EACH_PTR (record, records) {
        const uint8_t *types = kind_info(record->kind)->field_types;
        for (unsigned i = 0; types && types[i]; i++)
            if (types[i] == FIELD_IS_SITE)
                table_set(&sites, field(record, i), true);
    }
    FOR_EACH_PTR (record, records) {
        if (record->kind == KIND_SITE && !table_number(&sites, field(record, 0)))
            drop(record);
        for (unsigned i = 1; record->kind == KIND_SITE && i < record->field_count; i++)
            table_set(&frames, field(record, i), true);
    }
    FOR_EACH_PTR (record, records) {
        bool is_python = record->kind == KIND_FRAME && FIELD(record, frame, language) == LANGUAGE_PYTHON;
        if (record->kind == KIND_FRAME && !table_number(&frames, field(record, 0)) &&
            (has_python || !is_python))
            drop(record);
        else if (record->kind == KIND_FRAME)
            table_set(&places, frame_place_hash(record), true);
        has_python |= is_python;
    }
    FOR_EACH_PTR (record, records)
        if (record->kind == KIND_SOURCE && places.count && !table_number(&places, field(record, 0)))
            drop(record);
    table_free(&sites);
    table_free(&frames);
    table_free(&places);
}

void prune_tail(struct record *records) {
    drop_repeated_waits(records);
    drop_old_snapshots(records);
    drop_unused_streams(records);
    drop_unused_stacks(records);
}
