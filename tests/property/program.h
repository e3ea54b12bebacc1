/* Random programs over groups, streams, sends and receives. */
#ifndef TESTS_PROPERTY_PROGRAM_H
#define TESTS_PROPERTY_PROGRAM_H

#include "common/records.h"

enum { MAX_RANKS = 6, MAX_GROUPS = 4, STREAMS = 3, EVENTS = 4, MAX_CALLS = 256 };
enum { MAX_HOSTS = 3, LOST_HOST = MAX_HOSTS }; /* the culprit of NODE_LOST is alone there */

enum action {
    ISSUE,
    BEGIN_GROUP,
    END_GROUP,
    RECORD_EVENT,
    STREAM_WAIT,
    QUERY,
    EVENT_SYNC,
    STREAM_SYNC,
    DEVICE_SYNC
};

struct program_call {
    enum action action;
    enum operation operation;
    int group, peer; /* `peer` is a global rank: the root, or the other end */
    int count, type, reduction, stream, event;
};

enum fault {
    NO_FAULT,
    CUT_SHORT, /* healthy, but the records end in mid-run, each rank's at another moment */
    ASLEEP,
    ASLEEP_UNTRACED,
    NODE_LOST,
    OTHER_ARGUMENT,
    SKIPPED_CALL,
    EXTRA_CALL,
    SWAPPED_CALLS,
    FAULT_COUNT,
};

enum launch {
    LAUNCH_BARE,   /* the library is preloaded, and no variable gives a rank */
    LAUNCH_SCRIPT, /* on each host `run` starts a script, which starts the ranks with RANK */
    LAUNCH_TASKS,  /* as by srun: each rank has its own `run` and shell, with SLURM_PROCID */
    LAUNCH_COUNT,
};

struct program {
    int ranks, groups;
    unsigned members[MAX_GROUPS]; /* a bit for each rank; group 0 has all */
    int lengths[MAX_RANKS];
    struct program_call calls[MAX_RANKS][MAX_CALLS];
    bool finishes_early, mismatch_finishes; /* how the GPUs behave */
    enum fault fault;
    int culprit, halt_at; /* `halt_at`: the call before which the culprit stops, or -1 */
    enum launch launch;
    int host_count, hosts[MAX_RANKS];
    int64_t pace_ns, stall_ns; /* `pace_ns`: from each record to the next */
    uint64_t seed;             /* for the order in which it runs, and for what is added to it */
};

int random_below(uint64_t *seed, int limit);
void program_generate(struct program *program, uint64_t *seed);

#endif
