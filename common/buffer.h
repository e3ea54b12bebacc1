/* Growing buffers on mmap, so that packing needs no malloc and may run inside _exit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes. `data` may move. New memory is zero. */
static inline bool buffer_reserve(struct buffer *buffer, size_t extra) {
    return buffer->capacity - buffer->size >= extra || buffer_grow(buffer, extra);
}

void buffer_free(struct buffer *buffer);
