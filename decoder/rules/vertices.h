/* The wait graph while it is built and searched. Private to graph.c, roots.c and the files named below. */
#pragma once

#include "decoder/rules/graph.h"

/* A wait leads to meetings. A meeting leads to the hosts that have not come to it, and to the meetings
 * that their GPUs are still in. A host leads to the waits that hold it. */
enum vertex_kind { VERTEX_WAIT, VERTEX_MEETING, VERTEX_HOST };

struct edge {
    uint32_t to;
    bool soft;         /* a guess, or one of several ways on */
    struct rank *rank; /* from a meeting: who is missing */
};

struct vertex {
    enum vertex_kind kind;
    struct edge *edges;
    const struct wait *wait;
    struct sync_point *sync_point;
    struct rank *rank;
    int32_t thread;
    bool left;
};

struct builder {
    struct graph *graph;
    struct vertex *vertices;
    struct {
        uint64_t key;
        uint32_t value;
    } * known;
    struct table first_keys; /* by world */
};

/* vertices.c. Those that return a vertex add it if it is new, which may move builder->vertices. */
uint32_t vertex_for(struct builder *builder, uint64_t key, struct vertex vertex,
                    const struct sync_point *sync_point);
uint32_t wait_vertex(struct builder *builder, const struct wait *wait);
uint32_t sync_point_vertex(struct builder *builder, uint64_t key, struct sync_point sync_point);
uint32_t op_vertex(struct builder *builder, const struct op *op, enum completion completion,
                   const struct wait *wait);
void add_edge(struct builder *builder, uint32_t from, uint32_t to, bool soft, struct rank *rank);

/* The first operations before `last` that stand as badly as `outlook`, in order of issue. */
const struct op **find_heads(const struct process *process, uint32_t last, enum completion completion);

/* meetings.c */
void expand_meeting(struct builder *builder, uint32_t from);

/* edges.c. Adds the vertices that the run's waits lead to, and fills in graph->waiting. */
void edges_add_all(struct builder *builder, const struct run *run);
void roots_find(struct builder *builder);

/* Ranks' records are not read at one instant, so a younger wait is no link in a chain. */
static inline bool wait_has_settled(const struct wait *wait) {
    return wait->gave_up || wait_ns(wait) >= min64(SECOND, wait->process->stall_ns / 4);
}

static inline enum completion wait_completion(const struct wait *wait) {
    return wait->process->deps[wait->dep].completion;
}

static inline bool waits_for_work(const struct wait *wait) {
    bool needs_peers = wait->kind == WAIT_TEARDOWN && wait->call != KIND_GLOO_DESTROY;
    return (wait->kind == WAIT_WORK || wait->kind == WAIT_TEARDOWN) &&
           wait_completion(wait) >= (needs_peers ? COMPLETION_MAY_FINISH : COMPLETION_PASSED);
}
