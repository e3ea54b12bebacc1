/* Loads a process's frames, from the ends of its files backwards. */
#pragma once

#include "decoder/trace/read/catalog.h"

struct packed_frame {
    struct frame_header header;
    const uint8_t *payload;
    const char *path;
};

struct frames {
    struct packed_frame *list;  /* array, by number, without repeats */
    struct packed_frame *base;  /* array: if `list` opens with an update, the carry that it builds on */
    struct heartbeat heartbeat; /* the latest, read before the frames */
    const char *pulse_path;     /* the file that holds it */
    const char *cut_path;       /* a file that ends within a frame or in rubbish, if that is the newest one */
    bool was_growing;           /* what is cut off came after the pulse */
    bool lacks_frames;          /* the pulse counts more than there are; `cut_path` is then set too */
    uint8_t **buffers;
    struct {
        uint64_t key;
        size_t value;
    } * places; /* by number, until the list is sorted */
};

/* Loads from the latest carry or update that has `operations` after it, or else all there is. */
void frames_load(struct frames *frames, const struct process_files *source, uint64_t operations);

/* Loads the frames from `number` on, or else all there is. */
void frames_load_from(struct frames *frames, const struct process_files *source, uint64_t number);
void frames_free(struct frames *frames);

static inline bool is_update(const struct frame_header *header) {
    return header->flags & FRAME_CARRY && header->flags & FRAME_UPDATES_CARRY;
}

static inline bool starts_carry(const struct frame_header *header) {
    return (header->flags & (FRAME_CARRY | FRAME_CONTINUES_CARRY | FRAME_UPDATES_CARRY)) == FRAME_CARRY;
}
