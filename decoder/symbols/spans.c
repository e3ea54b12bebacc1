#include "decoder/symbols/spans.h"

#include <stdlib.h>

void spans_add(struct spans *spans, struct span span) {
    if (span.start >= span.end)
        return;
    if (spans->count == spans->capacity) {
        size_t capacity = spans->capacity ? 2 * spans->capacity : 256;
        struct span *items = realloc(spans->items, capacity * sizeof *items);
        if (!items)
            return;
        spans->items = items;
        spans->capacity = capacity;
    }
    spans->items[spans->count++] = span;
}

/* The search runs backwards, so of spans that start together the best comes last. */
static int compare(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return (a->value < b->value) - (a->value > b->value);
}

void spans_sort(struct spans *spans) {
    uint64_t reach = 0;
    if (spans->count > 0)
        qsort(spans->items, spans->count, sizeof *spans->items, compare);
    for (size_t i = 0; i < spans->count; i++) {
        if (spans->items[i].end > reach)
            reach = spans->items[i].end;
        spans->items[i].reach = reach;
    }
}

const struct span *spans_find(const struct spans *spans, uint64_t address) {
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && spans->items[low - 1].reach > address; low--)
        if (spans->items[low - 1].end > address)
            return &spans->items[low - 1];
    return NULL;
}

void spans_free(struct spans *spans) {
    free(spans->items);
    *spans = (struct spans){0};
}
