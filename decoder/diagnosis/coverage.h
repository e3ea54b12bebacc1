/* What was and was not seen of a run. */
#pragma once

#include "decoder/replay/overflows.h"
#include "decoder/rules/finding.h"

/* What one table has dropped, in all processes. */
struct overflow_sum {
    const struct overflow_info *info;
    const struct kind_info *kind; /* of the records, if the table is for one; else NULL */
    int64_t limit, count;
    struct rank **ranks;
};

struct coverage {
    int64_t ranks_expected, ranks_seen, records_lost;
    struct rank **missing;
    bool has_damaged_rank;
    bool has_damaged_stray; /* a file without its set-up, which may be that of a rank that seems untraced */
    bool has_mixed_keys;    /* of `pack --redact`: equal names then differ, which may split the job */
    struct overflow_sum *overflows; /* the gravest first */
    const char **blind_spots;
};

/* Without the blind spots. */
struct coverage coverage_of(const struct analysis *analysis);

/* Fills those in, the gravest first, once the findings are described. */
void coverage_describe(struct coverage *coverage, const struct analysis *analysis, struct finding **findings);

/* Adds to a finding's advice how to get the evidence that snapshots or dumps lack. */
void advise_on_coverage(struct description *out);
