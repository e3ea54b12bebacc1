#include "decoder/read/frames.h"

#include "common/hash.h"

enum { SMALL_WINDOW = 1 << 10, FIRST_WINDOW = 256 << 10, MAX_WINDOW = 1 << 30 };

static bool is_sound(const struct frame_header *header) {
    return header->magic == FRAME_MAGIC && header->number && header->packed_bytes <= MAX_FRAME_BYTES &&
           header->plain_bytes <= MAX_FRAME_BYTES &&
           header->checksum == checksum(header, offsetof(struct frame_header, checksum));
}

/* Searching for headers serves both a window that opens within a frame and a damaged stretch.
 * Returns whether the bytes end with a whole frame. */
static bool find_frames(struct frames *frames, const uint8_t *at, const uint8_t *end, const char *path) {
    const uint32_t magic = FRAME_MAGIC;
    const uint8_t *sound_until = at;
    struct frame_header header;
    while ((at = memmem(at, end - at, &magic, sizeof magic)) && (size_t)(end - at) >= sizeof header) {
        memcpy(&header, at, sizeof header);
        if (!is_sound(&header) || header.packed_bytes > end - at - sizeof header) {
            at++;
            continue;
        }
        arrput(frames->list, ((struct packed_frame){header, at + sizeof header, path}));
        sound_until = at += sizeof header + header.packed_bytes;
    }
    return sound_until == end;
}

/* Returns whether the window held the whole file. */
static bool load_tail(struct frames *frames, const struct source *source, const struct part *part,
                      uint64_t window) {
    struct part_reader reader;
    struct heading heading;
    bool whole = true;
    if (!part_open(&reader, part) && !part_heading(&reader, &heading) &&
        heading.identity.id == source->identity.id) {
        part_close(&reader); /* measure it again, so that the frames are no older than the pulse */
        part_open(&reader, part);
        uint64_t body =
            reader.size > sizeof(struct trace_header) ? reader.size - sizeof(struct trace_header) : 0;
        whole = body <= window;
        size_t size = whole ? body : window;
        uint8_t *bytes = reallocate(NULL, size);
        arrput(frames->buffers, bytes);
        size = part_read(&reader, bytes, size, reader.size - size);
        bool ends_well = find_frames(frames, bytes, bytes + size, part->path);
        if (heading.pulse.at.monotonic_ns > frames->pulse.at.monotonic_ns ||
            (heading.pulse.at.monotonic_ns == frames->pulse.at.monotonic_ns && ends_well)) {
            frames->pulse = heading.pulse;
            frames->cut_path = ends_well ? NULL : part->path;
        }
    }
    part_close(&reader);
    return whole;
}

static int compare_frames(const void *a, const void *b) {
    return COMPARE(((const struct packed_frame *)a)->header.number,
                   ((const struct packed_frame *)b)->header.number);
}

static void sort_frames(struct frames *frames) {
    size_t kept = 0;
    SORT(frames->list, compare_frames);
    EACH (frame, frames->list)
        if (!kept || frames->list[kept - 1].header.number != frame->header.number)
            frames->list[kept++] = *frame;
    arrsetlen(frames->list, kept);
}

/* Where reading may start, or -1. A gap may only be what the window left out, unless it held everything. */
static ptrdiff_t find_start(const struct packed_frame *list, uint64_t wanted, bool whole) {
    uint64_t operations = 0;
    for (ptrdiff_t i = arrlen(list) - 1; i >= 0; i--) {
        const struct frame_header *header = &list[i].header;
        if (header->number == 1 || (starts_carry(header) && operations >= wanted))
            return i;
        if (!whole && i && list[i - 1].header.number + 1 != header->number)
            break;
        operations += header->flags & FRAME_CARRY ? 0 : header->operations;
    }
    return whole ? 0 : -1;
}

void frames_load(struct frames *frames, const struct source *source, uint64_t operations) {
    for (uint64_t window = operations == UINT64_MAX ? MAX_WINDOW : FIRST_WINDOW;; window *= 4) {
        bool whole = true;
        *frames = (struct frames){.pulse.at = source->started};
        EACH (part, source->files)
            whole &= load_tail(frames, source, part, window);
        sort_frames(frames);
        ptrdiff_t start = find_start(frames->list, operations, whole || window >= MAX_WINDOW);
        if (start > 0)
            arrdeln(frames->list, 0, start);
        if (start >= 0)
            return;
        frames_free(frames);
    }
}

void frames_load_from(struct frames *frames, const struct source *source, uint64_t number) {
    for (uint64_t window = SMALL_WINDOW;; window *= 4) {
        bool whole = true;
        *frames = (struct frames){.pulse.at = source->started};
        EACH (part, source->files)
            whole &= load_tail(frames, source, part, window);
        sort_frames(frames);
        ptrdiff_t count = arrlen(frames->list), start = 0;
        while (start < count && frames->list[start].header.number < number)
            start++;
        /* An older generation's tail may hold that frame, while the newer one's window is too small. */
        bool complete = start < count && !frames->cut_path &&
                        arrlast(frames->list).header.number - number == (uint64_t)(count - 1 - start);
        if (complete || whole || window >= MAX_WINDOW) {
            if (start)
                arrdeln(frames->list, 0, start);
            return;
        }
        frames_free(frames);
    }
}

void frames_free(struct frames *frames) {
    FOR (buffer, frames->buffers)
        release(buffer);
    arrfree(frames->buffers);
    arrfree(frames->list);
}
