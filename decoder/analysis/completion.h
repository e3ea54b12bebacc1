/* Finds which unfinished operations can finish, by running the ranks' pending work against each other.
 * There is a round for each value of enum completion, which allows what that value says. */
#pragma once

#include "decoder/job/model.h"

/* Sets `completion` in each stream_dep of the run's ranks. */
void completion_find(const struct run *run);
