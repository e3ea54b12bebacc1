/* The groups that a world's ranks made with new_group or split_group, sorted by the name that each rank gave
 * them. A rank names a group by the number of such calls that it has made, and the name picks the store keys.
 *
 * Only members leave a record of a group, and none records who the other members are meant to be. Groups that
 * NCCL makes by a split use no keys, and are left out. */
#pragma once

#include "decoder/analysis/analysis.h"

/* One rank's end of a group. */
struct group_end {
    struct rank *rank;
    const struct process_group_backend *backend;
    const struct stack *stack; /* of the call that made it */
    const struct wait *stuck;  /* for its creation: overdue, given up or hopeless; or NULL */
    bool is_connected;         /* it has a communicator that was made */
    const struct named_group *group;
};

/* The ends with one library, name and size. */
struct named_group {
    const char *name;
    int size, places;               /* how many of its indices are taken */
    struct group_end **ends;        /* by index, and then by rank */
    const struct wait *stuck;       /* the earliest of theirs */
    struct named_group **namesakes; /* those of any size with its library and name */
};

/* An array, in the order of their first ends. NULL unless some creation is stuck. */
struct named_group **made_groups_of(const struct analysis *analysis, const struct world *world);

/* The group whose creation the wait is for, or NULL. */
const struct process_group_backend *awaited_group(const struct wait *wait);

/* Whether it is a cycle or a rank that has finished, which are reported before the stall time is over. */
bool blocker_is_hopeless(const struct blocker *blocker);

/* Whether two ranks hold one place in it. */
static inline bool group_is_crowded(const struct named_group *group) {
    return arrlen(group->ends) > group->places;
}

/* Whether the rank, which is not in the group, fits an empty place. Members are in rising order. `index` is
 * that place, or UNKNOWN for any. */
bool group_has_room(const struct named_group *group, const struct rank *rank, int index);

/* Whether it neither waits for other ranks nor has finished, so that it may yet make any group. */
bool rank_may_yet_come(const struct analysis *analysis, const struct rank *rank);
