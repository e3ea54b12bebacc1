/* The wait graph while it is built and searched. Private to graph.c, edges.c and roots.c. */
#ifndef DECODER_RULES_VERTICES_H
#define DECODER_RULES_VERTICES_H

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
    struct meeting *meeting;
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

/* Adds the vertices that the run's waits lead to, and fills in graph->waiting. */
void edges_add_all(struct builder *builder, const struct run *run);
void roots_find(struct builder *builder);

/* Ranks' records are not read at one instant, so a younger wait is no link in a chain. */
static inline bool wait_has_settled(const struct wait *wait) {
    return wait->gave_up || wait_ns(wait) >= least(SECOND, wait->process->stall_ns / 4);
}

#endif
