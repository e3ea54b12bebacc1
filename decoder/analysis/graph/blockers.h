/* Finds the cycles and the sinks of the wait graph. */
#pragma once

#include "decoder/analysis/graph/vertices.h"

struct blocker *blockers_find(const struct vertex *vertices);
