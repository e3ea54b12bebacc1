/* The wait graph, and its blockers: the places where the chains of waits end.
 *
 * A wait leads to the sync points that it is for. A sync point leads to the threads that have not come to it,
 * and to the earlier sync points that its members' GPUs are still in. A thread leads to the waits that hold
 * it. Say rank 0 synchronises its stream after AllReduce #5, and rank 1 sleeps before that call:
 *
 *     wait of rank 0 -> AllReduce #5 -> main thread of rank 1
 *
 * That thread leads nowhere, so rank 1 is the blocker. */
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

enum blocker_kind {
    BLOCKER_RANK,     /* `rank` holds up `sync_point`, and waits for no other rank */
    BLOCKER_CYCLE,    /* `steps` */
    BLOCKER_MISMATCH, /* the ranks came to `sync_point` with different operations */
    BLOCKER_UNNAMED,  /* `sync_point` lacks ranks that cannot be named */
    BLOCKER_STALL,    /* every rank has come to `sync_point`, and it does not end */
    BLOCKER_WAIT,     /* `wait` is for nothing that another rank owes, as far as can be seen */
};

/* In a cycle: `ranks` are missing from `sync_point`, because they wait in `next`. */
struct step {
    const struct sync_point *sync_point, *next;
    struct rank **ranks;
    bool enqueued; /* they have enqueued it, behind `next` */
};

struct blocker {
    enum blocker_kind kind;
    struct rank *rank;
    const struct sync_point *sync_point;
    const struct wait *wait;
    struct step *steps;
    const struct wait *longest; /* of all waits that lead here */
    int32_t thread;             /* of `rank`: the one that would have to act */
    bool overdue;               /* some wait that leads here is a hang */
    bool proven;                /* it is reached without a guess */
    bool is_awaited_source;     /* the overdue waits are only for what `rank` may send to another world */
    bool tears_down;            /* `rank` is tearing down instead */
};

/* What a rank waits in. */
struct waiting {
    const struct wait *wait;             /* NULL if it does not */
    const struct sync_point *sync_point; /* NULL if that is nothing that it shares with others */
    const struct op *op;                 /* its own */
    const struct op *last_op;            /* if it may be any operation from `op` to this one */
};

struct wait_graph {
    struct blocker *blockers; /* the longest waits first */
    struct waiting *waiting;  /* by rank->index */
    int64_t hung_at_ns;       /* shared time at which the first wait became overdue, or past NEVER */
    int64_t last_seen_ns;     /* shared time of the last sign of life of any rank */
    bool passes_early_ends;   /* only while it is built so */
};

/* Whether every member of a known communicator has come to it, and it has not ended for long. */
bool blocker_is_stall(const struct blocker *blocker);
const struct blocker *graph_first_stall(const struct wait_graph *graph); /* or NULL */

struct rank **cycle_ranks(const struct blocker *cycle);

/* The thread that issues the rank's operations, else its main thread. */
int32_t acting_thread(const struct rank *rank);

/* Why a process could not take part from before the job hung. What befell it later is no cause. */
enum outage {
    OUTAGE_NONE,
    OUTAGE_ENDED,   /* it has a status or a fatal signal, or is gone while its peers run */
    OUTAGE_STOPPED, /* by a signal or a debugger */
    OUTAGE_SILENT,  /* its records end while its peers' go on */
    OUTAGE_UNSEEN,  /* likewise, but it may well have gone on: see `early_end` */
};
enum outage graph_outage(const struct wait_graph *graph, const struct process *process);
