/* Counts, bytes and waiting time of the operations that were read, by communicator and call site. */
#pragma once

#include "decoder/analysis/align.h"

/* Sums over the ranks that made such calls. */
struct usage {
    int64_t ranks, calls, waited_ns;
    double bytes; /* count times the type's size, as the calls give them */
};

struct site_usage {
    const struct op *op; /* one of them */
    struct usage usage;
};

struct comm_usage {
    struct usage usage;
    struct site_usage *sites; /* by operation and line; the longest waits first */
};

struct comm_usage usage_find(const struct comm *comm);

/* For sorting: by waiting time per rank, falling, then by calls. */
int usage_compare(const struct usage *a, const struct usage *b);
