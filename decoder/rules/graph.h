/* The wait graph, and its roots: the places where the chains of waits end. */
#pragma once

#include "decoder/analysis/align.h"

/* Something that needs several ranks: an operation at one position, a creation, a teardown, a store key. */
struct sync_point {
    enum wait_kind kind;        /* WAIT_WORK for an operation */
    const struct op *op;        /* one waiting rank's operation, if it is one */
    enum completion completion; /* of that operation */
    const struct wait *wait;    /* one wait for it; NULL for an operation that only other work waits for */
    const struct comm *comm;    /* or NULL */
    const struct world *world;
    struct rank **missing; /* those that it waits for; one may be there twice */
    int unknown_ranks;     /* how many of those it lacks cannot be named */
    bool conflicts;        /* the ranks' operations differ */
};

enum root_kind {
    ROOT_RANK,     /* `rank` holds up `meeting`, and waits for no other rank */
    ROOT_CYCLE,    /* `steps` */
    ROOT_MISMATCH, /* the ranks came to `meeting` with different operations */
    ROOT_NAMELESS, /* `meeting` lacks ranks that cannot be named */
    ROOT_STALL,    /* every rank has come to `meeting`, and it does not end */
    ROOT_WAIT,     /* `wait` is for nothing that another rank owes, as far as can be seen */
};

/* In a cycle: `ranks` are missing from `meeting`, because they wait in `next`. */
struct step {
    const struct sync_point *sync_point, *next;
    struct rank **ranks;
    bool enqueued; /* they have enqueued it, behind `next` */
};

struct root {
    enum root_kind kind;
    struct rank *rank;
    const struct sync_point *sync_point;
    const struct wait *wait;
    struct step *steps;
    const struct wait *longest; /* of all waits that lead here */
    int32_t thread;             /* of `rank`: the one that would have to act */
    bool overdue;               /* some wait that leads here is a hang */
    bool firm;                  /* it is reached without a guess */
    bool left;                  /* `rank` is tearing down instead */
    bool explained;             /* set by the rule that accounts for it, so that later rules leave it */
};

/* What a rank waits in. */
struct waiting {
    const struct wait *wait;             /* NULL if it does not */
    const struct sync_point *sync_point; /* NULL if that is nothing that it shares with others */
    const struct op *op;                 /* its own */
    const struct op *last_op;            /* if it may be any operation from `op` to this one */
};

struct graph {
    struct root *roots;      /* the longest waits first */
    struct waiting *waiting; /* by rank->index */
    int64_t hung_at_ns;      /* shared time at which the first wait became overdue, or past NEVER */
    int64_t last_seen_ns;    /* shared time of the last sign of life of any rank */
};

void graph_build(struct graph *graph, const struct run *run);

/* Why a process could not take part from before the job hung. What befell it later is no cause. */
enum outage {
    OUTAGE_NONE,
    OUTAGE_ENDED, /* it has an exit or a status, a fatal signal, or is gone from this host while peers run */
    OUTAGE_STOPPED, /* by a signal or a debugger */
    OUTAGE_SILENT,  /* its records end while its peers' go on */
};
enum outage graph_outage(const struct graph *graph, const struct process *process);
