/* Compares two different runs' operations, rank by rank: what they were, and how fast they came. */
#pragma once

#include "decoder/cli/diff/comparison.h"

void compare_calls(struct comparison *comparison);
void compare_timing(struct comparison *comparison);

/* Whether the subject finished the operation that stands where `op` does in another run. */
bool finished_in(const struct subject *subject, const struct op *op);
