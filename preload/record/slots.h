/* Keys for a kind of fact of which both the first and the latest matter. */
#pragma once

#include "preload/record/overflow.h"

#include <stdatomic.h>
#include <stdint.h>

/* The first quarter of the slots is used once, and the rest in turn. */
static inline int64_t slot_next(_Atomic uint64_t *count, unsigned slots, enum overflow table) {
    uint64_t number = atomic_fetch_add(count, 1), kept = slots / 4;
    if (number >= slots)
        overflow_count(table, slots);
    return (int64_t)(number < kept ? number : kept + (number - kept) % (slots - kept));
}
