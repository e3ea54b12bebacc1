/* How a rank stands in the snapshots of `ranktrace attach`. Private to snapshots*.c. */
#pragma once

#include "decoder/rules/activity.h"

struct stance {
    struct rank *rank;
    enum {
        STANCE_WAITS,     /* in NCCL, Gloo or CUDA, at the same line in both snapshots */
        STANCE_ELSEWHERE, /* in neither snapshot */
        STANCE_STOPPED,
        STANCE_MOVES,  /* it came to a wait, or left one */
        STANCE_UNREAD, /* there are no stacks */
    } kind;
    const char *call; /* that it waits in */
    bool waits_for_gpu;
    int32_t thread;
    struct activity_report activity;
    bool is_still; /* that thread never ran between the snapshots */
    const struct fact
        *lag; /* by RAS: where it is behind, if it is nowhere ahead of a member that is behind */
};

/* An array, for the ranks that have snapshots. */
struct stance *stances_find(const struct run *run);

/* "RAS: rank 2 has launched 20 AllReduce, 1 fewer than ...", of a `ras-member` fact. */
char *lag_text(const char *who, const struct fact *member);
