/* What a task did in place of joining the job. */
#pragma once

#include "decoder/rules/finding.h"

/* Adds evidence on the last few helpers of a rank that has no trace. */
void describe_task(struct description *out, const struct rank *rank);
