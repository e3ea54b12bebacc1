/* Which NCCL operations each CUDA graph holds. A replay makes no NCCL call, so a launch is recorded as
 * the operations that were captured. Nothing is added to a capture. */
#pragma once

#include "preload/hooks/shared/comms.h"

/* Adds an operation that NCCL has accepted to the graph that its stream is captured into. */
void graph_capture(struct comm *comm, enum operation operation, const struct op_fields *op);

/* Ends the calling thread's NCCL group. If it is cancelled, NCCL puts nothing of it into the graph. */
void graph_end_group(bool cancelled);
