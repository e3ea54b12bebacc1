/* Finds which unfinished operations can finish, by running the ranks' pending work against each other.
 * There is a round for each value of enum completion, which allows what that value says. */
#pragma once

#include "decoder/job/model.h"

/* Sets `completion` in each stream_dep of the run's ranks. */
void completion_find(const struct run *run);

/* The same, but a process whose records end early, before that shared time, may have issued anything since.
 */
void completion_find_past_early_ends(const struct run *run, int64_t before_ns);
