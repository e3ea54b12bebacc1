/* Finds a world's global ranks. What processes did outranks their variables. */
#pragma once

#include "decoder/job/model.h"

void ranks_assign(struct model *model, struct world *world);

/* Its collectives, sends and receives, from its start. */
int64_t rank_operations(const struct rank *rank);
