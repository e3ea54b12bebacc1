/* Builds the wait graph from the waits outward: says what each wait and each thread waits for. */
#pragma once

#include "decoder/analysis/graph/graph.h"

void graph_build(struct wait_graph *graph, const struct run *run);

/* The same, but it follows the waits in which a process's records end early. */
void graph_build_past_early_ends(struct wait_graph *graph, const struct run *run);

/* Whether the other ranks' later records can show that such a wait has not ended. */
bool wait_may_still_stand(const struct wait *wait);
