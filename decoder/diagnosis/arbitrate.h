/* The only place that ranks, merges or drops what detectors propose. */
#pragma once

#include "decoder/rules/finding.h"

struct arbiter {
    const struct analysis *analysis;
    struct finding **findings;
    bool *is_explained;                   /* by the blocker's index */
    const struct candidate *consequences; /* set aside until no cause has been found */
};

struct arbiter arbiter_open(const struct analysis *analysis);

/* Takes one detector's candidates, after those of all that outrank it. */
void arbiter_weigh(struct arbiter *arbiter, const struct candidate *candidates);

/* Asks each detector in turn. Returns the findings, still without certainty or text: errors first, and of
 * those the root cause. `wants_stragglers`: even beside an error, from which they would only distract. */
struct finding **arbitrate(const struct analysis *analysis, bool wants_stragglers);
