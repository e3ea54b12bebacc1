/* Interning: keeps one copy of equal bytes, since the ranks of a job mostly record the same texts. */
#pragma once

#include "decoder/base/table.h"

/* All zeros at first. For one thread at a time. */
struct pool {
    struct table known;
    uint8_t *room;
    size_t room_bytes;
};

/* The copy is aligned to 8 bytes, and lasts as long as the arena. */
const void *pool_bytes(struct pool *pool, const void *bytes, size_t size);
const char *pool_text(struct pool *pool, const char *text);
