#include "decoder/symbols/spans.h"

#include "decoder/base/text.h"

void spans_add_function(struct span **spans, const char *name, const GElf_Sym *symbol) {
    int type = GELF_ST_TYPE(symbol->st_info);
    struct span span = {.start = symbol->st_value, .end = symbol->st_value + symbol->st_size, .name = name};
    if (!name || (type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF ||
        span.start >= span.end)
        return;
    /* Of aliases, an exported one with few leading underscores is the name that callers wrote. */
    span.rank = 2 * strspn(name, "_") + (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
    arrput(*spans, span);
}

/* The search runs backwards, so of spans that start together the best comes last. */
static int compare(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(b->end, a->end) ?: COMPARE(b->rank, a->rank) ?: COMPARE(b->offset, a->offset);
}

void spans_sort(struct span *spans) {
    uint64_t reach = 0;
    SORT(spans, compare);
    FOR_EACH_PTR (span, spans) {
        reach = span->end > reach ? span->end : reach;
        span->reach = reach;
    }
}

const struct span *spans_find(const struct span *spans, uint64_t address) {
    size_t low = 0, high = arrlenu(spans);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && spans[low - 1].reach > address; low--)
        if (spans[low - 1].end > address)
            return &spans[low - 1];
    return NULL;
}
