#include "decoder/read/source.h"

#include "common/codec.h"
#include "decoder/read/frames.h"
#include "decoder/read/ring_copy.h"

#include <zstd.h>

struct unpacker {
    ZSTD_DCtx *zstd;
    uint8_t *plain;
    struct frame_decoder decoder;
};

static bool unpack(struct unpacker *unpacker, const struct packed_frame *frame) {
    const struct frame_header *header = &frame->header;
    unpacker->plain = reallocate(unpacker->plain, header->plain_bytes);
    return unpacker->zstd &&
           ZSTD_decompressDCtx(unpacker->zstd, unpacker->plain, header->plain_bytes, frame->payload,
                               header->packed_bytes) == header->plain_bytes &&
           frame_decoder_start(&unpacker->decoder, header, unpacker->plain);
}

static bool is_on_disk(const struct source *source) {
    EACH (part, source->files)
        if (!part->bytes)
            return true;
    return false;
}

/* A ring may lie outside the folder. The `process` record, which opens every carry, says where. */
static const char *named_ring(struct unpacker *unpacker, const struct frames *frames) {
    struct record record;
    if (frames->pulse.flags & PULSE_CLOSED || !arrlen(frames->list) || !unpack(unpacker, frames->list))
        return NULL;
    while (frame_decoder_next(&unpacker->decoder, &record))
        if (record.kind == KIND_PROCESS)
            return ends_with(record_text(&record, 2), RING_SUFFIX) ? format("%s", record_text(&record, 2))
                                                                   : NULL;
    return NULL;
}

static void note_gap(struct reading *reading, const char *path, uint64_t records, record_visitor *visit,
                     void *context) {
    static const int64_t no_fields[PREDICTED_FIELDS];
    reading->damaged_records += records;
    if (!reading->damage)
        reading->damage = format("%s: a frame is damaged or missing; the rest was used", path);
    visit(context, &(struct record){KIND_GAP, .fields = no_fields});
}

static void visit_frames(struct unpacker *unpacker, const struct frames *frames, struct ring_copy *ring,
                         struct reading *reading, record_visitor *visit, void *context) {
    /* A carry frame repeats what came before it, so only a gap makes it news. */
    bool needs_carry = !reading->last_frame;
    EACH (frame, frames->list) {
        const struct frame_header *header = &frame->header;
        if (reading->last_frame ? header->number != reading->last_frame + 1
                                : header->number != 1 && !starts_carry(header)) {
            note_gap(reading, frame->path, 1, visit, context);
            needs_carry = true;
        }
        bool follows_carry = frame > frames->list && frame[-1].header.flags & FRAME_CARRY;
        if (header->number == 1 ||
            (follows_carry && !(header->flags & FRAME_CARRY) && header->number == reading->last_frame + 1))
            needs_carry = false;
        reading->last_frame = header->number;
        if (header->flags & FRAME_CARRY && !needs_carry && header->number != 1)
            continue;
        struct record record;
        bool sound = unpack(unpacker, frame);
        while (sound && frame_decoder_next(&unpacker->decoder, &record))
            if (record.kind == KIND_RING_MARK)
                ring_copy_skip(ring, (const struct mark_fields *)record.fields);
            else if (record.kind != KIND_GAP)
                visit(context, &record);
        if (!sound || unpacker->decoder.damaged) {
            note_gap(reading, frame->path, header->records, visit, context);
            needs_carry = true;
        }
    }
}

static void visit_ring(struct ring_copy *ring, struct reading *reading, record_visitor *visit,
                       void *context) {
    struct ring_walk walk;
    struct record record;
    int64_t fields[PREDICTED_FIELDS];
    struct instant latest = reading->pulse.at;
    ring_walk_start(&walk, ring->cursors, arrlenu(ring->cursors), tick_scale(ring->heading.started, latest),
                    UINT64_MAX);
    while (ring_walk_next(&walk, &record)) {
        if (record.field_count < PREDICTED_FIELDS) {
            memset(fields, 0, sizeof fields);
            record.fields = memcpy(fields, record.fields, record.field_count * sizeof *fields);
        }
        if (record.kind != KIND_GAP)
            visit(context, &record);
    }
}

/* The ring is copied before the files are read: what leaves it in between is then in them. */
static const char *load(const struct source *source, uint64_t operations, struct unpacker *unpacker,
                        struct frames *frames, struct ring_copy *ring) {
    const char *ring_path = NULL;
    EACH (part, source->rings)
        if (!ring_path && ring_copy_take(ring, part, source->identity.id))
            ring_path = part->path;
    frames_load(frames, source, operations);
    const char *named = ring_path || !is_on_disk(source) ? NULL : named_ring(unpacker, frames);
    if (!named || !ring_copy_take(ring, &(struct part){named}, source->identity.id))
        return ring_path;
    frames_free(frames);
    frames_load(frames, source, operations);
    return named;
}

static void ignore(void *context __attribute__((unused)),
                   const struct record *record __attribute__((unused))) {}

static void visit_marks(const struct ring_copy *ring, int64_t ns, record_visitor *visit, void *context) {
    EACH (cursor, ring->cursors) {
        int64_t fields[PREDICTED_FIELDS] = {(int64_t)cursor->serial, cursor->at};
        visit(context, &(struct record){KIND_RING_MARK, .field_count = 2, .time_ns = ns, .fields = fields});
    }
}

static struct reading read_parts(const struct source *source, uint64_t operations, bool only_ring,
                                 record_visitor *visit, void *context) {
    struct unpacker unpacker = {ZSTD_createDCtx()};
    struct frames frames;
    struct ring_copy ring = {0};
    struct reading reading = {.ring_path = load(source, operations, &unpacker, &frames, &ring)};
    reading.pulse = frames.pulse;
    if (reading.ring_path && ring.heading.pulse.at.monotonic_ns > reading.pulse.at.monotonic_ns)
        reading.pulse = ring.heading.pulse;
    if (reading.ring_path && ring.heading.pulse.records_lost > reading.pulse.records_lost)
        reading.pulse.records_lost = ring.heading.pulse.records_lost;
    reading.from_start = !arrlen(frames.list) || frames.list->header.number == 1;
    reading.ends_torn = frames.cut_path;
    visit_frames(&unpacker, &frames, &ring, &reading, only_ring ? ignore : visit, context);
    if (reading.ring_path) {
        visit_ring(&ring, &reading, visit, context);
        visit_marks(&ring, reading.pulse.at.monotonic_ns, only_ring ? visit : ignore, context);
    } else if (frames.cut_path && !only_ring) {
        reading.damage = format("%s: it is cut short; the rest was used", frames.cut_path);
        note_gap(&reading, frames.cut_path, 1, visit, context);
    }
    ring_copy_free(&ring);
    frames_free(&frames);
    release(unpacker.plain);
    ZSTD_freeDCtx(unpacker.zstd);
    return reading;
}

struct reading source_read(const struct source *source, uint64_t operations, record_visitor *visit,
                           void *context) {
    return read_parts(source, operations, false, visit, context);
}

/* A frame's marks may not have reached the ring yet, so the last one that was read counts again. */
static void skip_known_frame(struct unpacker *unpacker, struct frames *frames, struct ring_copy *ring,
                             uint64_t number) {
    if (!arrlen(frames->list) || frames->list->header.number != number)
        return;
    struct frames known = {0};
    arrput(known.list, *frames->list);
    visit_frames(unpacker, &known, ring, &(struct reading){.last_frame = number - 1}, ignore, NULL);
    arrfree(known.list);
    arrdel(frames->list, 0);
}

void source_read_on(const struct source *source, struct reading *reading, bool with_ring,
                    record_visitor *visit, void *context) {
    struct unpacker unpacker = {ZSTD_createDCtx()};
    struct frames frames;
    struct ring_copy ring = {0};
    const char *ring_path = arrlen(source->rings) ? source->rings->path : reading->ring_path;
    with_ring =
        with_ring && ring_path && ring_copy_take(&ring, &(struct part){ring_path}, source->identity.id);
    if (reading->last_frame) {
        frames_load_from(&frames, source, reading->last_frame);
        skip_known_frame(&unpacker, &frames, &ring, reading->last_frame);
    } else {
        frames_load(&frames, source, RECENT_OPERATIONS);
        reading->from_start = !arrlen(frames.list) || frames.list->header.number == 1;
        reading->ring_path = named_ring(&unpacker, &frames);
    }
    if (frames.pulse.at.monotonic_ns >= reading->pulse.at.monotonic_ns)
        reading->pulse = frames.pulse;
    visit_frames(&unpacker, &frames, &ring, reading, visit, context);
    if (with_ring) {
        if (ring.heading.pulse.at.monotonic_ns > reading->pulse.at.monotonic_ns)
            reading->pulse = ring.heading.pulse;
        visit_ring(&ring, reading, visit, context);
    }
    ring_copy_free(&ring);
    frames_free(&frames);
    release(unpacker.plain);
    ZSTD_freeDCtx(unpacker.zstd);
}

struct reading source_read_ring(const struct source *source, record_visitor *visit, void *context) {
    return read_parts(source, 1, true, visit, context);
}
