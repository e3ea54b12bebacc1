/* Finds which unfinished operations can finish, by running the ranks' pending work against each other.
 * Each round grants one more benefit of the doubt. */
#pragma once

#include "decoder/job/model.h"

/* Sets `completion` in each stream_dep of the world's processes. */
void completion_find(struct world *world);
