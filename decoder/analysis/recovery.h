/* Recoveries: ranks that went on in a new communicator, without a member of the old one. */
#pragma once

#include "decoder/analysis/graph/graph.h"

/* Sets `recovery` in each process that was left behind. The old communicators count as abandoned, and the
 * waits that the recovery ended are forgotten. Call it before anything reads those. */
void recoveries_find(const struct run *run);

/* Takes that back for a process that some rank still waits for. */
void recoveries_confirm(const struct wait_graph *graph);
