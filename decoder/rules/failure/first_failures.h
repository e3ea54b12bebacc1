/* What today's failures share with those that the job got past. */
#pragma once

#include "decoder/rules/failure/failure.h"

/* Tries each examiner, and adds to the set what the first finds. Or gives NULL. */
struct failure *failure_examine(struct failure_set *set, struct process *process);

struct rank **failed_ranks(struct failure **failures); /* those that the failures are blamed on */
const char *failure_phrase(struct failure *failure, const struct analysis *analysis); /* its summary */

/* Failures that read alike share a sentence. The first is the summary, and the others become evidence that
 * ends in `remark`. */
void describe_variants(struct description *out, struct failure **failures, const char *remark);
