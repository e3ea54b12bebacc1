/* Ranks that made different calls at the same position. */
#pragma once

#include "decoder/rules/detectors.h"

enum { MOST_MISMATCHES = 8 };

/* Once ranks are out of step, whatever else stops on them follows from that. But after a mismatch that the
 * job `survived`, a rank that is absent and alive is a fault of its own. */
const struct blocker **blockers_after_mismatch(const struct analysis *analysis, const struct comm *comm,
                                               bool survived);

/* `is_out_of_step`: one side made a call more than the other. */
void describe_mismatch_cause(struct description *out, enum difference difference, bool is_out_of_step);
