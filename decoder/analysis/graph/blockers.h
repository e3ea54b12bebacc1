/* Finds the cycles and the sinks of the wait graph. */
#pragma once

#include "decoder/analysis/graph/vertices.h"

void blockers_find(struct builder *builder);
