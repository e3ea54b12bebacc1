#include "decoder/replay/suspensions.h"

#include "common/clock.h"
#include "decoder/base/memory.h"

enum { MOST_SUSPENSIONS = 2 * KEPT_SUSPENSIONS };

static int64_t length_of(const struct suspension *suspension) {
    return suspension->until_ns - suspension->from_ns;
}

/* A checkpoint does not give them in order. */
void suspensions_add(struct suspension **all, struct suspension added) {
    ptrdiff_t at = arrlen(*all);
    while (at && (*all)[at - 1].until_ns > added.until_ns)
        at--;
    if (at)
        added.from_ns = max64(added.from_ns, (*all)[at - 1].until_ns);
    if (at < arrlen(*all))
        added.until_ns = min64(added.until_ns, (*all)[at].from_ns);
    if (length_of(&added) <= 0)
        return;
    arrins(*all, at, added);
    if (arrlen(*all) > MOST_SUSPENSIONS)
        arrdeln(*all, 0, KEPT_SUSPENSIONS);
}

void suspensions_note(struct suspension **all, const struct suspended_fields *fields, int64_t ns) {
    int64_t length_ms = min64(max64(fields->length_ms, 0), ns / MILLISECOND),
            total_ms = min64(max64(fields->total_ms, 0), ns / MILLISECOND);
    suspensions_add(all, (struct suspension){.from_ns = ns - length_ms * MILLISECOND,
                                             .until_ns = ns,
                                             .total_ns = total_ms * MILLISECOND});
}

/* The forgotten ones are taken to have come just before the first that is known. */
static struct suspension with_forgotten(const struct suspension *all, const struct suspension *one) {
    struct suspension widened = *one;
    if (one == all)
        widened.from_ns = min64(one->from_ns, one->until_ns - one->total_ns);
    return widened;
}

int64_t suspended_ns(const struct suspension *all, int64_t from_ns, int64_t until_ns) {
    int64_t sum = 0;
    for (ptrdiff_t i = arrlen(all); i-- && all[i].until_ns > from_ns;) {
        struct suspension span = with_forgotten(all, &all[i]);
        sum += max64(min64(span.until_ns, until_ns) - max64(span.from_ns, from_ns), 0);
    }
    return sum;
}

int64_t after_running(const struct suspension *all, int64_t from_ns, int64_t length_ns) {
    int64_t end_ns = from_ns + length_ns;
    FOR_EACH_PTR (suspension, all) {
        struct suspension span = with_forgotten(all, suspension);
        if (span.from_ns < end_ns)
            end_ns += max64(span.until_ns - max64(span.from_ns, from_ns), 0);
    }
    return end_ns;
}
