/* What two snapshots of each rank show where there is no history, as after `ranktrace attach`: who waits, and
 * who stands elsewhere. */
#pragma once

#include "decoder/analysis/activity.h"
#include "decoder/analysis/graph/graph.h"

enum snapshot_place {
    SNAPSHOT_WAITS,     /* in a back end or in CUDA, at the same line both times */
    SNAPSHOT_ELSEWHERE, /* in neither snapshot */
    SNAPSHOT_STOPPED,
    SNAPSHOT_MOVES,  /* it came to a wait, or left one */
    SNAPSHOT_UNREAD, /* there are no stacks */
    SNAPSHOT_PLACES,
};

struct snapshot_state {
    enum snapshot_place place;
    const char *call; /* that it waits in */
    bool waits_for_gpu;
    bool is_still; /* `thread` never ran between the snapshots */
    int32_t thread;
    struct thread_activity activity;
    const struct fact *lag; /* RAS finds it behind there, and nowhere ahead of one that is behind */
};

struct snapshots {
    struct snapshot_state *states;                    /* by rank->index */
    struct rank **ranks, **by_place[SNAPSHOT_PLACES]; /* those with snapshots */
    bool has_ras;                                     /* NCCL's RAS service gave its counts */
    bool moves;                                       /* the job got on between the snapshots */
};

/* Also enters the waits into the graph, and the ranks that hold them up as its blockers. */
struct snapshots snapshots_compare(const struct run *run, struct wait_graph *graph);
