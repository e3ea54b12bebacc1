/* Says which ranks each kind of sync point lacks. */
#pragma once

#include "decoder/analysis/graph/vertices.h"

/* Adds the edges that lead on from the current vertex, which is this sync point. */
void sync_point_expand(struct builder *builder, struct sync_point *point);
