/* NCCL's calls that make communicators. Each gets a key on which all its members agree without
 * talking; NCCL's own commHash repeats, and is private. */
#pragma once

#include "preload/hooks/shared/comms.h"

/* Asks NCCL for the rank, size and device. These calls fail on a communicator that is still in progress,
 * so ask only where the job's own call has just made the same check or is about to. */
void nccl_describe(struct comm *comm);

/* The entry for a handle, made on the spot if its creation was not seen. NULL for a NULL handle. */
__attribute__((cold)) struct comm *nccl_comm_slowly(void *handle, const void *real);

static inline struct comm *nccl_comm(void *handle, const void *real) {
    struct comm *comm = comm_find(handle);
    return likely(comm && comm->described) ? comm : nccl_comm_slowly(handle, real);
}

/* Records the outcome of the communicators that the calling thread began inside the group that has just
 * ended. */
void nccl_settle_group(int result);
