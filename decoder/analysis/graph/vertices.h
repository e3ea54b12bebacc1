/* The wait graph while it is built and searched. Private to this folder. */
#pragma once

#include "decoder/analysis/graph/graph.h"

enum vertex_kind { VERTEX_WAIT, VERTEX_SYNC_POINT, VERTEX_THREAD };

struct edge {
    uint32_t to;
    bool guessed;      /* a guess, or one of several ways on */
    struct rank *rank; /* from a sync point: who is missing */
};

struct vertex {
    enum vertex_kind kind;
    struct edge *edges;
    const struct wait *wait;
    struct sync_point *sync_point;
    struct rank *rank; /* this and the next are of a wait or a thread */
    int32_t thread;
    bool tears_down;
};

struct builder {
    struct wait_graph *graph;
    struct vertex *vertices;
    uint32_t current;        /* the vertex whose edges are being found */
    struct table known;      /* vertices by key, plus one */
    struct table first_keys; /* by world */
};

/* These give a vertex, and add it if it is new. That may move builder->vertices. */
uint32_t vertex_for(struct builder *builder, uint64_t key, struct vertex vertex);
uint32_t wait_vertex(struct builder *builder, const struct wait *wait);

/* These add an edge from the current vertex. The last two give its sync point, and add that if it is new. */
void add_edge(struct builder *builder, uint32_t to, bool guessed, struct rank *rank);
struct sync_point *lead_to(struct builder *builder, uint64_t key, struct sync_point point, struct rank *rank);
struct sync_point *lead_to_op(struct builder *builder, const struct op *op, enum completion completion,
                              struct rank *rank);

/* Of the operations that dep `last` covers and whose completion is `completion` or worse, those that come
 * after no other such, in order of issue. The rest are queued behind these. */
const struct op **find_heads(const struct process *process, uint32_t last, enum completion completion);

static inline struct vertex *current_vertex(const struct builder *builder) {
    return &builder->vertices[builder->current];
}

static inline struct rank *wait_rank(const struct wait *wait) {
    return wait->member ? wait->member->rank : wait->process->ranks[0];
}

/* Ranks' records are not read at one instant, so a younger wait is no link in a chain. */
static inline bool wait_has_settled(const struct wait *wait) {
    return wait->gave_up || wait_ns(wait) >= settled_after(wait->process->stall_ns);
}

static inline enum completion wait_completion(const struct wait *wait) {
    return wait->process->deps[wait->dep].completion;
}

static inline bool waits_for_work(const struct wait *wait) {
    bool needs_peers = wait->kind == WAIT_TEARDOWN && wait->member->backend->teardown_needs_peers;
    return (wait->kind == WAIT_WORK || wait->kind == WAIT_TEARDOWN) &&
           wait_completion(wait) >= (needs_peers ? COMPLETION_MAY_FINISH : COMPLETION_PASSED);
}
