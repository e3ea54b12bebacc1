/* Finds the cycles and the sinks of the wait graph. */
#include "decoder/rules/vertices.h"

enum { UNVISITED = 0 };

/* Strongly connected components, numbered from 1 so that edges never lead to a higher number. */
struct components {
    uint32_t *of;       /* by vertex */
    uint32_t **members; /* by component */
};

struct visit {
    uint32_t vertex, next_edge;
};

struct tarjan {
    const struct vertex *vertices;
    bool with_soft;
    uint32_t *order, *low, *open, visited;
    struct visit *path;
    struct components found;
};

static void enter(struct tarjan *search, uint32_t vertex) {
    search->order[vertex] = search->low[vertex] = ++search->visited;
    arrput(search->open, vertex);
    arrput(search->path, (struct visit){vertex});
}

static void leave(struct tarjan *search) {
    uint32_t vertex = arrpop(search->path).vertex, *members = NULL;
    if (arrlen(search->path))
        search->low[arrlast(search->path).vertex] =
            min64(search->low[arrlast(search->path).vertex], search->low[vertex]);
    if (search->low[vertex] != search->order[vertex])
        return;
    do {
        arrput(members, arrlast(search->open));
        search->found.of[arrlast(search->open)] = arrlen(search->found.members);
    } while (arrpop(search->open) != vertex);
    arrput(search->found.members, members);
}

static struct components find_components(const struct vertex *vertices, bool with_soft) {
    size_t count = arrlenu(vertices);
    struct tarjan search = {vertices, with_soft, allocate(count, sizeof(uint32_t)),
                            allocate(count, sizeof(uint32_t)), .found.of = allocate(count, sizeof(uint32_t))};
    arrput(search.found.members, NULL);
    for (uint32_t first = 0; first < count; first++) {
        if (search.order[first] == UNVISITED)
            enter(&search, first);
        while (arrlen(search.path)) {
            struct visit *visit = &arrlast(search.path);
            if (visit->next_edge == arrlenu(vertices[visit->vertex].edges)) {
                leave(&search);
                continue;
            }
            struct edge edge = vertices[visit->vertex].edges[visit->next_edge++];
            if (edge.soft && !with_soft)
                continue;
            if (search.order[edge.to] == UNVISITED)
                enter(&search, edge.to);
            else if (!search.found.of[edge.to])
                search.low[visit->vertex] = min64(search.low[visit->vertex], search.order[edge.to]);
        }
    }
    release(search.order);
    release(search.low);
    arrfree(search.open);
    arrfree(search.path);
    return search.found;
}

static void free_components(struct components components) {
    FOR_EACH (members, components.members)
        arrfree(members);
    arrfree(components.members);
    release(components.of);
}

/* What leads to a vertex. */
struct inflow {
    const struct wait *longest;
    const struct sync_point *sync_point; /* the nearest on the way from `longest` */
    bool overdue;
};

static bool is_longer(const struct wait *a, const struct wait *b) {
    return a && (!b || (a->spins == b->spins ? wait_ns(a) > wait_ns(b) : b->spins));
}

static void merge(struct inflow *into, struct inflow from) {
    into->overdue |= from.overdue;
    if (is_longer(from.longest, into->longest))
        into->longest = from.longest, into->sync_point = from.sync_point;
}

/* By component. */
static struct inflow *find_inflows(const struct vertex *vertices, struct components components,
                                   bool with_soft) {
    struct inflow *inflows = allocate(arrlenu(components.members), sizeof *inflows);
    for (size_t component = arrlenu(components.members); --component;) {
        FOR_EACH (member, components.members[component])
            if (vertices[member].kind == VERTEX_WAIT)
                merge(&inflows[component],
                      (struct inflow){vertices[member].wait, NULL, wait_is_overdue(vertices[member].wait)});
        FOR_EACH (member, components.members[component])
            FOR_EACH_PTR (edge, vertices[member].edges) {
                struct inflow onward = inflows[component];
                onward.sync_point = vertices[member].sync_point ?: onward.sync_point;
                if (components.of[edge->to] != component && (with_soft || !edge->soft))
                    merge(&inflows[components.of[edge->to]], onward);
            }
    }
    return inflows;
}

static const struct sync_point *next_meeting(const struct vertex *vertices, const uint32_t *component_of,
                                             uint32_t vertex) {
    while (vertices[vertex].kind != VERTEX_MEETING) {
        const struct edge *edge = vertices[vertex].edges;
        while (component_of[edge->to] != component_of[vertex])
            edge++;
        vertex = edge->to;
    }
    return vertices[vertex].sync_point;
}

static struct step *find_steps(const struct vertex *vertices, const uint32_t *component_of,
                               const uint32_t *members) {
    struct step *steps = NULL;
    for (ptrdiff_t i = arrlen(members); i--;) {
        const struct vertex *from = &vertices[members[i]];
        struct table places = {0}; /* of this meeting's steps, plus one */
        FOR_EACH_PTR (edge, from->edges) {
            if (!from->sync_point || component_of[edge->to] != component_of[members[i]])
                continue;
            struct step step = {from->sync_point, next_meeting(vertices, component_of, edge->to), NULL,
                                vertices[edge->to].kind == VERTEX_MEETING};
            uint64_t key = (uintptr_t)step.next + step.enqueued, place = table_number(&places, key);
            if (!steps || !place) {
                arrput(steps, step);
                table_set(&places, key, place = arrlenu(steps));
            }
            arrput(steps[place - 1].ranks, edge->rank);
        }
        table_free(&places);
    }
    return steps;
}

static struct root sink_root(const struct vertex *vertex, struct inflow inflow) {
    if (vertex->kind == VERTEX_HOST)
        return (struct root){ROOT_RANK, vertex->rank, inflow.sync_point, .thread = vertex->thread,
                             .left = vertex->left};
    if (vertex->kind == VERTEX_WAIT) {
        const struct wait *wait = vertex->wait;
        return (struct root){ROOT_WAIT, wait->member ? wait->member->rank : wait->process->ranks[0],
                             inflow.sync_point, wait, .thread = wait->thread};
    }
    const struct sync_point *sync_point = vertex->sync_point;
    return (struct root){sync_point->conflicts       ? ROOT_MISMATCH
                         : sync_point->unknown_ranks ? ROOT_NAMELESS
                                                     : ROOT_STALL,
                         .sync_point = sync_point, .wait = sync_point->wait};
}

static bool leads_on(const struct vertex *vertices, struct components components, size_t component) {
    FOR_EACH (member, components.members[component])
        FOR_EACH_PTR (edge, vertices[member].edges)
            if (components.of[edge->to] != component)
                return true;
    return false;
}

static int compare_roots(const void *a, const void *b) {
    const struct root *first = a, *second = b;
    return COMPARE(second->overdue, first->overdue) ?: COMPARE(second->firm, first->firm) ?:
           COMPARE(wait_ns(second->longest), wait_ns(first->longest)) ?:
           COMPARE(first->rank ? first->rank->index : 0, second->rank ? second->rank->index : 0);
}

static void add_root(struct graph *graph, struct root root, struct inflow inflow, bool firm) {
    root.longest = inflow.longest;
    root.overdue = inflow.overdue;
    root.firm = firm;
    if (root.longest)
        arrput(graph->roots, root);
}

static struct root cycle_root(const struct vertex *vertices, struct components components, size_t component) {
    struct step *steps = find_steps(vertices, components.of, components.members[component]);
    return (struct root){ROOT_CYCLE, .sync_point = steps->sync_point, .steps = steps};
}

/* A cycle without a guess in it stands whatever else its ranks wait for. One with a guess is a root only
 * if no wait leads out of it. */
void roots_find(struct builder *builder) {
    const struct vertex *vertices = builder->vertices;
    struct components hard = find_components(vertices, false), all = find_components(vertices, true);
    struct inflow *hard_inflows = find_inflows(vertices, hard, false),
                  *inflows = find_inflows(vertices, all, true);
    for (size_t component = 1; component < arrlenu(hard.members); component++)
        if (arrlen(hard.members[component]) > 1)
            add_root(builder->graph, cycle_root(vertices, hard, component),
                     inflows[all.of[hard.members[component][0]]], true);
    for (size_t component = 1; component < arrlenu(all.members); component++) {
        uint32_t *members = all.members[component];
        bool has_hard_cycle = false;
        FOR_EACH (member, members)
            has_hard_cycle |= arrlen(hard.members[hard.of[member]]) > 1;
        if (has_hard_cycle || leads_on(vertices, all, component))
            continue;
        struct inflow firm = hard_inflows[hard.of[members[0]]];
        if (arrlen(members) > 1)
            add_root(builder->graph, cycle_root(vertices, all, component), inflows[component], false);
        else
            add_root(builder->graph,
                     sink_root(&vertices[members[0]], firm.longest ? firm : inflows[component]),
                     inflows[component], firm.longest && firm.overdue == inflows[component].overdue);
    }
    SORT(builder->graph->roots, compare_roots);
    free_components(hard);
    free_components(all);
    release(hard_inflows);
    release(inflows);
}
