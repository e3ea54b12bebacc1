/* Finds a world's global ranks. What processes did outranks their variables. */
#pragma once

#include "decoder/job/model.h"

/* A damaged trace can claim any size, and each rank costs memory. Past these limits a world's size counts as
 * unknown. */
enum { MOST_UNSEEN_IN_MODEL = 1 << 20, ALWAYS_ALLOWED_UNSEEN = 1024 };

void ranks_assign(struct model *model, struct world *world);

/* Its collectives, sends and receives, from its start. */
int64_t rank_operations(const struct rank *rank);
