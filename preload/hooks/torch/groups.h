/* PyTorch's process groups, and their names. */
#pragma once

#include "preload/hooks/shared/comms.h"

/* Records a group or one of its back ends, to be named by the next setGroupName on this thread. Returns its
 * id. */
int64_t torch_record_group(const void *object, enum library library, int rank, int size, const void *caller);

/* For each NCCL communicator that this thread begins to make. `comm` may be NULL. */
void torch_note_creation(struct comm *comm, const void *caller);
