/* Builds the wait graph from the waits outward: says what each wait and each thread waits for. */
#pragma once

#include "decoder/analysis/graph/graph.h"

void graph_build(struct wait_graph *graph, const struct run *run);
