/* GPU markers: around each launch of NCCL, the stream writes the launch's number into host memory.
 * They tell "never reached" from "reached and not done". Off unless RANKTRACE_MARKERS=1.
 *
 * Each pair of a communicator and a stream has its own two counters. Reading them needs no driver. */
#pragma once

#include "preload/hooks/shared/comms.h"

/* Registers the counters' memory with the driver, if the thread has a context. Registering may wait for
 * the GPU, so call it when a communicator has been made: nothing runs on that yet. */
void markers_open(void);

/* Adds an operation to the calling thread's next launch. */
void markers_add(const struct comm *comm, enum operation operation, const struct op_fields *op);

/* Call the first before NCCL or CUDA launches what was added, and the second after. `flags` are
 * marker_flags. */
void markers_before_launch(void);
void markers_after_launch(unsigned flags);

/* Forgets what was added. */
void markers_cancel(void);

/* Turns markers off for good: the driver refused `call`, or the context that holds the memory is going away.
 */
void markers_stop(const char *call, int error);

/* Records the counters that have changed. Heartbeat thread only. */
void markers_record(void);
