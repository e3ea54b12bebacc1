/* Says which ranks each kind of sync point lacks. */
#pragma once

#include "decoder/analysis/graph/vertices.h"

/* Adds the edges that lead on from this vertex. */
void sync_point_expand(struct builder *builder, uint32_t from);
