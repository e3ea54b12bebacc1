#include "decoder/analysis/skew.h"

#include <math.h>

enum { FEWEST_SAMPLES = 3, FEWEST_FOR_DRIFT = 8, MOST_HOPS = 8 };
#define LARGEST_DRIFT 1e-3

int64_t median(int64_t *values, size_t count) {
    ptrdiff_t middle = ((ptrdiff_t)count - 1) / 2;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        int64_t pivot = values[middle];
        ptrdiff_t up = low, down = high;
        while (up <= down) {
            while (values[up] < pivot)
                up++;
            while (values[down] > pivot)
                down--;
            if (up > down)
                break;
            int64_t value = values[up];
            values[up++] = values[down];
            values[down--] = value;
        }
        low = down < middle ? up : low;
        high = middle < up ? down : high;
    }
    return values[middle];
}

static bool ends_with_all(const struct op *op) {
    return op && op->timing.end_is_exact && !op_may_finish_alone(op) && !op_needs_only_root(op);
}

/* The line through the medians of the earlier and the later half. */
static struct skew fit(int64_t *times, int64_t *offsets, size_t count) {
    size_t half = count / 2;
    if (half >= FEWEST_FOR_DRIFT) {
        int64_t early = median(times, half), late = median(times + half, count - half);
        int64_t first = median(offsets, half), second = median(offsets + half, count - half);
        double drift = (double)(second - first) / (double)max64(late - early, 1);
        if (late - early >= SHORTEST_FOR_DRIFT && fabs(drift) <= LARGEST_DRIFT)
            return (struct skew){.offset_ns = first, .origin_ns = early, .drift = drift, .is_known = true};
    }
    return (struct skew){.offset_ns = median(offsets, count), .is_known = true};
}

static struct skew measure(const struct skews *skews, const struct member *member,
                           const struct member *reference) {
    int64_t *times = NULL, *offsets = NULL;
    FOR_EACH (index, member->collectives.ops) {
        const struct op *ours = &member->process->ops[index],
                        *theirs = sequence_whole_op(reference->process, &reference->collectives, ours->seq);
        if (!ends_with_all(ours) || !ends_with_all(theirs))
            continue;
        int64_t ended = shared_time(member->process, ours->timing.finished_ns),
                offset = aligned_time(skews, reference->rank, theirs->timing.finished_ns) - ended;
        if (llabs(offset) > LARGEST_OFFSET)
            continue;
        arrput(times, ended);
        arrput(offsets, offset);
    }
    struct skew skew =
        arrlen(times) >= FEWEST_SAMPLES ? fit(times, offsets, arrlenu(times)) : (struct skew){0};
    arrfree(times);
    arrfree(offsets);
    return skew;
}

static struct skew *skew_of(const struct skews *skews, const struct member *member) {
    return (struct skew *)skews->by_rank[member->rank->index];
}

static bool align_within(struct skews *skews, const struct comm *comm) {
    const struct member *reference = NULL;
    bool gained = false;
    FOR_EACH (member, comm->members)
        if (!reference && skew_of(skews, member)->is_known)
            reference = member;
    FOR_EACH (member, comm->members) {
        struct skew *skew = skew_of(skews, member);
        if (!reference || skew->is_known)
            continue;
        *skew = measure(skews, member, reference);
        gained |= skew->is_known;
        skews->unknown_clocks -= skew->is_known;
        skews->largest_offset_ns = max64(skews->largest_offset_ns, llabs(skew->offset_ns));
    }
    return gained;
}

struct skews skews_find(const struct run *run) {
    struct skews skews = {.by_rank = allocate(arrlenu(run->ranks), sizeof *skews.by_rank)};
    struct table by_clock = {0};
    FOR_EACH (rank, run->ranks) {
        if (!rank->process)
            continue;
        struct skew *skew = table_pointer(&by_clock, (uintptr_t)rank->process->clock);
        if (!skew) {
            skew = NEW(struct skew, .is_known = !by_clock.count); /* the first is the reference */
            skews.unknown_clocks += !skew->is_known;
            table_point(&by_clock, (uintptr_t)rank->process->clock, skew);
        }
        skews.by_rank[rank->index] = skew;
    }
    skews.clocks = by_clock.count;
    table_free(&by_clock);
    bool gained = true;
    for (int hop = 0; hop < MOST_HOPS && gained && skews.unknown_clocks; hop++) {
        gained = false;
        FOR_EACH (world, run->worlds)
            FOR_EACH (comm, world->comms)
                gained |= align_within(&skews, comm);
    }
    return skews;
}
