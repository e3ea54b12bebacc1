/* What the hooks of NCCL share. */
#pragma once

#include "preload/hooks/shared/comms.h"
#include "preload/hooks/shared/errors.h"
#include "preload/hooks/shared/gpu_types.h"
#include "preload/lifecycle.h"
#include "preload/interpose/hook.h"

static inline bool nccl_failed(int result) {
    return result != 0 && result != NCCL_IN_PROGRESS;
}

static inline __attribute__((always_inline)) void nccl_begin(unsigned kind, const void *fields,
                                                             size_t bytes) {
    record_call(kind, fields, bytes);
    thread.in_nccl = true;
}

__attribute__((cold)) void nccl_note_result(unsigned kind, int result, const void *real, const void *caller);

/* False if the process forked during the call and this is the child. */
static inline __attribute__((always_inline)) bool nccl_end(unsigned kind, int result, const void *real,
                                                           const void *caller) {
    thread.in_nccl = false;
    if (!record_return(result))
        return false;
    if (unlikely(result))
        nccl_note_result(kind, result, real, caller);
    return true;
}

/* Asks NCCL for the rank, size and device. These calls fail on a communicator that is still in progress,
 * so ask only where the job's own call has just made the same check or is about to. */
void nccl_describe(struct comm *comm);

/* The entry for a handle, made on the spot if its creation was not seen. NULL for a NULL handle. */
__attribute__((cold)) struct comm *nccl_comm_slowly(void *handle, const void *real);

static inline struct comm *nccl_comm(void *handle, const void *real) {
    struct comm *comm = comm_find(handle);
    return likely(comm && comm->described) ? comm : nccl_comm_slowly(handle, real);
}

/* Settles the communicators that the calling thread began inside the group that has just ended. */
void nccl_settle_group(int result);

/* The device that a new communicator would get. Records which GPU a device is, once the driver knows. */
int gpu_current_device(void);
void gpu_record(int device);

/* Records the driver's release and the CUDA runtime. NCCL must have made a communicator, and so have
 * initialised the driver and NVML. */
void gpu_record_software(void);
