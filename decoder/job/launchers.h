/* What the model must know of particular launchers. */
#pragma once

#include "decoder/job/model.h"

bool process_is_ray_worker(const struct process *process);

/* Whether Ray ended this worker, as it does with every actor that is killed or whose driver has left. */
bool process_was_dismissed(const struct process *process);

/* Sets end.ended_by_launcher for the dismissed processes of a world in which nobody waited. */
void world_note_dismissals(struct world *world);

/* Whether `member` tried to join with the id that `first`, the communicator's rank 0, had left in torchrun's
 * store before a restart. */
bool member_has_stale_id(const struct member *member, const struct member *first);

/* Whether srun or mpirun started the two as tasks of one launch. */
bool share_a_launch(const struct process *a, const struct process *b);

/* Whether torchrun started the two in different attempts. */
bool differ_in_attempt(const struct process *earlier, const struct process *later);
