#include "decoder/trace/read/blocks.h"

#include "common/codec.h"
#include "common/writer.h"
#include "decoder/trace/read/limits.h"

#include <zstd.h>

enum { SMALL_WINDOW = 1 << 10, FIRST_WINDOW = 256 << 10 };

static bool unpacks(const struct packed_frame *frame) {
    size_t size = frame->header.plain_bytes;
    void *plain = reallocate(NULL, size);
    bool sound = ZSTD_decompress(plain, size, frame->payload, frame->header.packed_bytes) == size;
    release(plain);
    return sound;
}

/* Of two copies that differ, takes the one that is whole. Returns whether it took this one. */
static bool add_frame(struct frames *frames, struct packed_frame frame) {
    ptrdiff_t known = hmgeti(frames->places, frame.header.number);
    if (known < 0) {
        hmput(frames->places, frame.header.number, arrlenu(frames->list));
        arrput(frames->list, frame);
        return true;
    }
    struct packed_frame *other = &frames->list[frames->places[known].value];
    if (other->header.checksum != frame.header.checksum ||
        other->header.packed_bytes != frame.header.packed_bytes ||
        !memcmp(other->payload, frame.payload, frame.header.packed_bytes) || !unpacks(&frame))
        return false;
    *other = frame;
    return true;
}

struct scan {
    const uint8_t *sound_until; /* the end of the last whole frame */
    bool took_any;
};

/* Searching for headers serves both a window that opens within a frame and a damaged stretch. */
static struct scan find_frames(struct frames *frames, const uint8_t *at, const uint8_t *end,
                               const char *path) {
    const uint32_t magic = FRAME_MAGIC;
    struct scan scan = {at};
    struct frame_header header;
    while ((at = memmem(at, end - at, &magic, sizeof magic)) && (size_t)(end - at) >= sizeof header) {
        memcpy(&header, at, sizeof header);
        if (!frame_is_sound(&header) || header.packed_bytes > end - at - sizeof header) {
            at++;
            continue;
        }
        scan.took_any |= add_frame(frames, (struct packed_frame){header, at + sizeof header, path});
        scan.sound_until = at += sizeof header + header.packed_bytes;
    }
    return scan;
}

/* Whether the bytes begin a frame that was written after the pulse, as in a copy of a growing file. */
static bool follows_pulse(const uint8_t *at, const uint8_t *end, const struct heartbeat *heartbeat) {
    struct frame_header header;
    if ((size_t)(end - at) < sizeof header)
        return false;
    memcpy(&header, at, sizeof header);
    return frame_is_sound(&header) &&
           header.base_ns >= heartbeat->at.monotonic_ns / TIME_UNIT_NS * TIME_UNIT_NS;
}

static void load_window(struct frames *frames, const struct part_reader *reader,
                        const struct heartbeat *heartbeat, size_t size) {
    const struct trace_file *part = reader->part;
    uint8_t *buffer = NULL;
    const uint8_t *bytes;
    if (part->bytes) {
        bytes = part->bytes + reader->size - size;
    } else {
        bytes = buffer = reallocate(NULL, size);
        size = part_read(reader, buffer, size, reader->size - size);
    }
    struct scan scan = find_frames(frames, bytes, bytes + size, part->path);
    bool ends_well = scan.sound_until == bytes + size && !part->is_cut;
    if (heartbeat->at.monotonic_ns > frames->heartbeat.at.monotonic_ns ||
        (heartbeat->at.monotonic_ns == frames->heartbeat.at.monotonic_ns && ends_well)) {
        frames->heartbeat = *heartbeat;
        frames->pulse_path = part->path;
        frames->cut_path = ends_well ? NULL : part->path;
        frames->was_growing = !ends_well && follows_pulse(scan.sound_until, bytes + size, heartbeat);
    }
    if (scan.took_any)
        arrput(frames->buffers, buffer);
    else
        release(buffer);
}

/* Returns whether the window held the whole file. */
static bool load_tail(struct frames *frames, const struct process_files *source,
                      const struct trace_file *part, uint64_t window) {
    struct part_reader reader;
    struct heading heading;
    uint64_t body = 0;
    if (!part_open(&reader, part) && !part_heading(&reader, &heading) &&
        heading.identity.id == source->identity.id) {
        part_measure(&reader); /* so that the frames are no older than the pulse */
        body = reader.size > sizeof(struct trace_header) ? reader.size - sizeof(struct trace_header) : 0;
        load_window(frames, &reader, &heading.heartbeat, body < window ? body : window);
    }
    part_close(&reader);
    return body <= window;
}

static int compare_frames(const void *a, const void *b) {
    return COMPARE(((const struct packed_frame *)a)->header.number,
                   ((const struct packed_frame *)b)->header.number);
}

/* A file that ends between two frames looks whole, and so does an older generation without the newer. */
static void check_end(struct frames *frames, const struct process_files *source) {
    bool has_newer = false;
    FOR_EACH_PTR (part, source->files)
        has_newer |= !ends_with(part->path, OLD_TRACE_SUFFIX);
    frames->lacks_frames =
        frames->heartbeat.last_frame > (arrlen(frames->list) ? arrlast(frames->list).header.number : 0);
    if (frames->lacks_frames || !has_newer) {
        frames->cut_path = frames->pulse_path;
        frames->was_growing = false;
    }
}

/* Returns whether a wider window would bring nothing more. */
static bool load_tails(struct frames *frames, const struct process_files *source, uint64_t window) {
    bool whole = true;
    *frames = (struct frames){.heartbeat.at = source->started};
    FOR_EACH_PTR (part, source->files)
        whole &= load_tail(frames, source, part, window);
    hmfree(frames->places);
    SORT(frames->list, compare_frames);
    check_end(frames, source);
    return whole || window >= MAX_FILE_BYTES;
}

/* Where reading may start, or -1. A gap may only be what the window left out, unless it held everything. */
static ptrdiff_t find_start(const struct packed_frame *list, uint64_t wanted, bool whole) {
    uint64_t operations = 0, records = 0;
    ptrdiff_t carry = -1;
    for (ptrdiff_t i = arrlen(list) - 1; i >= 0; i--) {
        const struct frame_header *header = &list[i].header;
        records += header->records;
        if (records > MAX_RECENT_RECORDS && wanted != UINT64_MAX && i + 1 < arrlen(list))
            return carry >= 0 ? carry : i + 1;
        if (header->number == 1 || (starts_carry(header) && operations >= wanted))
            return i;
        if (!whole && i && list[i - 1].header.number + 1 != header->number)
            break;
        carry = starts_carry(header) ? i : carry;
        operations += header->flags & FRAME_CARRY ? 0 : header->operations;
    }
    return whole ? 0 : -1;
}

/* Moves the start from a carry on to the last of its updates that has `wanted` operations after it. */
static void skip_to_update(struct frames *frames, uint64_t wanted) {
    const struct packed_frame *list = frames->list;
    ptrdiff_t carry_end = 1, update = 0;
    uint64_t operations = 0;
    if (!arrlen(list) || !starts_carry(&list->header))
        return;
    FOR_EACH_PTR (frame, list)
        operations += frame->header.flags & FRAME_CARRY ? 0 : frame->header.operations;
    for (ptrdiff_t i = 1; i < arrlen(list) && operations >= wanted; i++) {
        const struct frame_header *header = &list[i].header;
        if (header->number != list->header.number + i || starts_carry(header))
            break;
        carry_end += i == carry_end && header->flags & FRAME_CONTINUES_CARRY;
        update = is_update(header) && i >= carry_end ? i : update;
        operations -= header->flags & FRAME_CARRY ? 0 : header->operations;
    }
    if (!update)
        return;
    memcpy(arraddnptr(frames->base, carry_end), list, carry_end * sizeof *list);
    arrdeln(frames->list, 0, update);
}

void frames_load(struct frames *frames, const struct process_files *source, uint64_t operations) {
    for (uint64_t window = operations == UINT64_MAX ? MAX_FILE_BYTES : FIRST_WINDOW;; window *= 4) {
        bool whole = load_tails(frames, source, window);
        ptrdiff_t start = frames->lacks_frames && !whole ? -1 : find_start(frames->list, operations, whole);
        if (start > 0)
            arrdeln(frames->list, 0, start);
        if (start >= 0)
            return skip_to_update(frames, operations);
        frames_free(frames);
    }
}

void frames_load_from(struct frames *frames, const struct process_files *source, uint64_t number) {
    for (uint64_t window = SMALL_WINDOW;; window *= 4) {
        bool whole = load_tails(frames, source, window);
        ptrdiff_t count = arrlen(frames->list), start = 0;
        while (start < count && frames->list[start].header.number < number)
            start++;
        /* An older generation's tail may hold that frame, while the newer one's window is too small. */
        bool complete = start < count && !frames->cut_path &&
                        arrlast(frames->list).header.number - number == (uint64_t)(count - 1 - start);
        if (complete || whole) {
            if (start)
                arrdeln(frames->list, 0, start);
            return;
        }
        frames_free(frames);
    }
}

void frames_free(struct frames *frames) {
    FOR_EACH (buffer, frames->buffers)
        release(buffer);
    arrfree(frames->buffers);
    arrfree(frames->list);
    arrfree(frames->base);
}
