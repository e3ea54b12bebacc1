/* What was and was not seen of a run. */
#pragma once

#include "decoder/rules/finding.h"

struct coverage {
    int64_t ranks_expected, ranks_seen, records_lost;
    struct rank **missing;
    bool has_damaged_rank;
    bool
        has_damaged_stray; /* a file that lost its set-up, and may belong to a rank that seems to have none */
    bool has_mixed_keys; /* of `pack --redact`: equal names then differ, so the job may have fallen into runs
                          */
    const char **blind_spots;
};

/* Without the blind spots. */
struct coverage coverage_of(const struct analysis *analysis);

/* Fills those in, the gravest first, once the findings are described. */
void coverage_describe(struct coverage *coverage, const struct analysis *analysis, struct finding **findings);

/* Adds to a finding's advice how to get the evidence that snapshots or dumps lack. */
void advise_on_coverage(struct description *out);
