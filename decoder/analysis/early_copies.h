/* Keeps a host whose traces were copied sooner than the others' from being blamed for what they lack.
 *
 * Such a host looks like one that was lost. So its ranks are the last resort: the graph is built once more as
 * if they had gone on, and that one is taken if it shows another cause of the hang. */
#pragma once

#include "decoder/analysis/graph/graph.h"

/* Revises the run's graph, and sets EARLY_END_ASSUMED. */
void early_copies_allow_for(struct wait_graph *graph, const struct run *run);
