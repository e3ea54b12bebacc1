/* The processes of a set of traces, sorted into runs, worlds, ranks and communicators. */
#pragma once

#include "decoder/job/environment.h"
#include "decoder/replay/process.h"

/* Processes that share a monotonic clock. */
struct clock {
    int64_t offset_ns; /* to the timeline that all share */
    bool aligned;      /* by a communicator's creation, not merely by the wall clock */
};

struct rank {
    int number; /* global, or UNKNOWN */
    struct world *world;
    struct process *process;  /* NULL: there is no trace of it */
    struct process *launcher; /* without a trace: the `ranktrace run` that saw it, or NULL */
    int pid;                  /* as `launcher` saw it */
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

/* Reads at least the last `operations` of each process. */
struct model *model_build(const struct catalog *catalog, uint64_t operations,
                          const struct environment *environment);

/* The same, and folds all but each process's last `kept_operations`; see past.h. */
struct model *model_build_folded(const struct catalog *catalog, uint64_t operations, size_t kept_operations,
                                 const struct environment *environment);

/* Reads and keeps less of each process the more there are; see docs/architecture.md. `is_full`: reads all. */
struct model *model_for_verdict(const struct catalog *catalog, bool is_full,
                                const struct environment *environment);
uint64_t operations_to_read(size_t processes);
size_t operations_to_keep(size_t processes);

/* The member with its RECENT_OPERATIONS, which are read now if they were not. It is then a copy that belongs
 * to no communicator or rank. */
const struct member *member_at_length(const struct member *member);

/* The rest of model_build, once `processes` and `stacks` are filled in. It changes the processes. */
void model_link(struct model *model, const struct environment *environment);

/* A process's time on the timeline that all share. Exact within a host; between hosts good to about a
 * second if they made a communicator together, and else only as good as their wall clocks. */
static inline int64_t shared_time(const struct process *process, int64_t ns) {
    return ns + process->clock->offset_ns;
}

bool same_host(const struct process *a, const struct process *b);
bool descends_from(const struct process *process, const struct process *ancestor);

/* Its collectives, sends and receives, from its start. */
int64_t rank_operations(const struct rank *rank);

/* The member at a rank of the communicator, or NULL if it has left no record of joining. */
struct member *comm_member(const struct comm *comm, int index);

/* The global rank that belongs at an index, or NULL. Sets *guessed if it is only the one that fits. */
struct rank *comm_rank(const struct comm *comm, int index, bool *guessed);
struct rank *group_rank(struct group *group, int index, const struct world *world, bool *guessed);

/* The steps of model_build, in order. */
void process_tree_link(struct model *model, const struct environment *environment);
struct comm **comms_join_by_id(struct model *model);
void clocks_align(struct model *model, struct comm **comms);
struct world **worlds_find(struct model *model);
void comms_join_within(struct world *world);
void ranks_assign(struct model *model, struct world *world);
void comms_name(struct world *world);

void runs_find(struct model *model, struct world **worlds);
