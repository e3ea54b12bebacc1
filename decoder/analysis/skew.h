/* Aligns hosts' clocks by the operations themselves: a collective ends on all its members at about one
 * moment. That is good to the time a host takes to wake up, where shared_time() is good to a second. */
#pragma once

#include "decoder/analysis/align.h"

/* What is added to one clock's shared time: `offset_ns` at `origin_ns`, growing by `drift`. */
struct skew {
    int64_t offset_ns, origin_ns;
    double drift;
    bool is_known; /* else too few operations were seen to end on that host, and nothing is added */
};

struct skews {
    const struct skew **by_rank; /* by rank->index; NULL for a rank without a trace */
    size_t clocks, unknown_clocks;
    int64_t largest_offset_ns;
};

struct skews skews_find(const struct run *run);

static inline int64_t aligned_time(const struct skews *skews, const struct rank *rank, int64_t ns) {
    const struct skew *skew = skews->by_rank[rank->index];
    int64_t shared = shared_time(rank->process, ns);
    return shared + skew->offset_ns + (int64_t)(skew->drift * (double)(shared - skew->origin_ns));
}

/* The lower one of two in the middle. Reorders the values, of which there must be some. */
int64_t median(int64_t *values, size_t count);
