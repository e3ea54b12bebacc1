/* Joins members into communicators, and says which global rank belongs at each index. */
#pragma once

#include "decoder/job/model.h"

/* First those with a unique id, which define the worlds; then the rest of each world's. Names need ranks. */
struct comm **comms_join_by_id(struct model *model);
void comms_join_within(struct world *world);
void comms_name(struct world *world);

/* The member at a rank of the communicator, or NULL if it has left no record of joining. */
struct member *comm_member(const struct comm *comm, int index);

/* The global rank that belongs at an index, or NULL. Sets *guessed if it is only the one that fits. */
struct rank *comm_rank(const struct comm *comm, int index, bool *guessed);
struct rank *group_rank(struct group *group, int index, const struct world *world, bool *guessed);
