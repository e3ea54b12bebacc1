/* How ranks are named, so that a person can tell which is meant. */
#pragma once

#include "decoder/job/model.h"

/* "rank 5". With several worlds, "rank 5 of serve.py". Where two processes hold one number, one is "the
 * earlier rank 5" or "the other rank 5". Where its rank is unknown, "process 8812". */
char *rank_text(const struct rank *rank);
char *ranks_text(struct rank **ranks); /* "rank 5", "ranks 0-4,6-7" */

bool is_one_rank(struct rank **ranks);
const char *for_ranks(struct rank **ranks, const char *one, const char *many); /* a verb or a pronoun */
char *ranks_verb(struct rank **ranks, const char *one, const char *many);      /* "ranks 0-3 wait" */

/* Says which world one with a name is: its size, program, first process and store. */
char *world_text(const struct world *world);
