/* What a process's own records say of the world that it is in. */
#pragma once

#include "decoder/job/model.h"

/* The port of the store at which init_process_group first met, as it was dialled; else 0. */
int rendezvous_port(const struct process *process);

/* Equal for the ranks that meet at one store, unless they spell its host differently. */
uint64_t rendezvous_key(const struct process *process);

/* Whether its rank and size are more than inherited: a default group or its first communicator has them. */
bool claim_is_confirmed(const struct process *process);

/* Whether a communicator shows that its members are of one world. One for weights does not. */
bool comm_binds_world(const struct comm *comm);

/* Sets what claim_is_confirmed and comm_binds_world read. */
void membership_find(struct comm **comms);

/* Whether it was made by hand, and not by new_group, so that it may have members of any world. */
bool backend_is_standalone(const struct process *process, const struct process_group_backend *group_backend);
