/* Address ranges, each with a value: add them, sort once, then look addresses up. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t start, end;
    uint64_t value;
    uint64_t reach; /* the highest end up to here, which bounds the search among nested spans */
    unsigned rank;  /* among spans with the same range, the lowest wins */
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

/* Drops the span if memory is short. */
void spans_add(struct spans *spans, struct span span);
void spans_sort(struct spans *spans);
/* The innermost span that covers the address, or NULL. */
const struct span *spans_find(const struct spans *spans, uint64_t address);
void spans_free(struct spans *spans);
