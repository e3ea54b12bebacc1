/* Tells ranks from launchers and helpers. A process is a rank by what it does, since every child of a task
 * inherits the rank's variables. One that has only those may stand in for a rank that has not joined. */
#pragma once

#include "decoder/job/tasks.h"

/* It has made a group or a communicator, or is at the rendezvous for one. */
bool process_has_joined(const struct process *process);

/* The processes that have only a rank's variables, the likeliest to be that rank first. */
struct process **roles_claimants(const struct model *model, const struct tasks *tasks);

/* Whether a claimant may be taken for its rank. `peer`: a rank of the world that lacks it, or NULL. */
bool claimant_may_stand_in(const struct tasks *tasks, const struct process *claimant,
                           const struct process *peer);

/* Once the ranks have their role: finds the launchers, and the helpers whose tasks went on. */
void roles_conclude(const struct model *model, const struct tasks *tasks);
