/* The processes of a set of traces, sorted into runs, worlds, ranks and communicators. */
#pragma once

#include "decoder/replay/process.h"

/* Processes that share a monotonic clock. */
struct clock {
    int64_t offset_ns; /* to the timeline that all share */
    bool aligned;      /* by a communicator's creation, not merely by the wall clock */
};

struct rank {
    int number; /* global, or UNKNOWN */
    int pid;    /* without a trace: as `launcher` saw it */
    struct world *world;
    struct process *process;  /* NULL: there is no trace of it */
    struct process *launcher; /* without a trace: the `ranktrace run` that saw it, or NULL */
    struct member **members;
    size_t index; /* in its run */
};

/* A PyTorch process group. */
struct group {
    const char *name, *purpose;
    int size;
    struct {
        int key;
        struct rank *value; /* NULL where two ranks claim the place */
    } * ranks;
};

struct comm {
    const char *name; /* for people, and unique in its world */
    struct world *world;
    int size;                /* or UNKNOWN */
    struct member **members; /* those with a trace, by index */
    struct group *group;     /* or NULL */
    const struct backend *backend;
    bool joinable; /* false if its creation was not seen, so that its other members cannot be found */
};

/* Ranks that are numbered together. */
struct world {
    const char *id;
    int size;            /* or UNKNOWN */
    struct rank **ranks; /* the numbered ones first, each at its number */
    struct comm **comms;
    struct process **processes;
    int64_t started_ns, ended_ns; /* shared time */
};

/* One attempt of one job. */
struct run {
    const char *id;
    struct world **worlds;
    struct rank **ranks;
    struct process **processes; /* a launcher that restarts its workers is in each attempt */
    int64_t started_ns, ended_ns;
};

struct model {
    struct process **processes; /* by their start */
    struct run **runs;          /* the newest last */
    struct stacks stacks;
    int64_t unseen_ranks;
};

/* The rank with that global number, or NULL. */
static inline struct rank *world_rank(const struct world *world, int64_t number) {
    return number >= 0 && number < world->size ? world->ranks[number] : NULL;
}

/* A process's time on the timeline that all share. Exact within a host; between hosts good to about a
 * second if they made a communicator together, and else only as good as their wall clocks. */
static inline int64_t shared_time(const struct process *process, int64_t ns) {
    return ns + process->clock->offset_ns;
}

static inline int64_t op_shared_time(const struct op *op) {
    return shared_time(op->member->process, op->issued_ns);
}
