/* Whether a killed rank was singled out, or ended with all the others. A launcher that is not traced ends
 * the survivors of a failure just as a scheduler ends a job, and leaves no record of a worker's SIGKILL. */
#pragma once

#include "decoder/rules/failure/failure.h"

/* Where kills are the only causes, looks for ranks that vanished first. */
void job_wide_kill_find_first(struct failure_set *set);

/* Whether these causes are part of an end that came to every rank from outside. */
bool is_job_wide_kill(const struct failure_set *set, struct failure **failures);
