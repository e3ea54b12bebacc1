/* Where each GPU stands, by the counters that it writes with RANKTRACE_MARKERS=1. */
#pragma once

#include "decoder/analysis/graph/graph.h"

struct gpu_progress {
    enum {
        GPU_UNKNOWN, /* there are no markers, or they have changed lately */
        GPU_IDLE,    /* it has done all that was enqueued */
        GPU_BEFORE,  /* it has not reached `op` */
        GPU_INSIDE,  /* it has reached `op`, and is not done with it */
    } place;
    const struct op *op;
    bool is_vague; /* INSIDE a graph, or in a launch whose end is not marked: it may be in another kernel */
    bool finished_any;
};

struct gpu_progress gpu_progress_of(const struct member *member);

/* The earliest operation that a member's GPU is surely inside, or NULL. */
const struct op *earliest_op_on_gpu(const struct comm *comm);

/* A thread's wait covers all that it has enqueued. In a stall, this narrows it to where its GPU is. */
void markers_narrow_waits(struct wait_graph *graph);
