/* How to show a wait whose process has ended. */
#pragma once

#include "decoder/analysis/graph/graph.h"

extern const char still_waiting[]; /* "waiting in" */

/* What stands before the name of the operation: `still_waiting`, unless the process has ended. One that was
 * killed along with the rest of the job is shown as it stood then. */
const char *wait_verb(const struct wait_graph *graph, const struct wait *wait);

/* Whether the process left the wait, and exited by itself. A timeout or a kill is not that: the rank waited
 * to the last, and where it did is what tells of the hang. */
bool wait_was_left(const struct wait *wait);
