/* Groups that cannot be made because of their names: two share one, or one's members differ in it. */
#pragma once

#include "decoder/analysis/made_groups.h"
#include "decoder/rules/finding.h"

/* Adds at most one candidate, and says whether it did. */
bool propose_misnamed_group(const struct analysis *analysis, struct named_group **groups,
                            struct candidate **found);

/* How to mend any mistake in the calls of `maker`, such as "new_group". */
void advise_making_all(struct description *out, const char *maker);
