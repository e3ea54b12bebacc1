#include "decoder/analysis/graph/blockers.h"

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
    bool with_guessed;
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

static struct components find_components(const struct vertex *vertices, bool with_guessed) {
    size_t count = arrlenu(vertices);
    struct tarjan search = {.vertices = vertices,
                            .with_guessed = with_guessed,
                            .order = allocate(count, sizeof(uint32_t)),
                            .low = allocate(count, sizeof(uint32_t)),
                            .found.of = allocate(count, sizeof(uint32_t))};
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
            if (edge.guessed && !with_guessed)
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
    if (is_longer(from.longest, into->longest)) {
        into->longest = from.longest;
        into->sync_point = from.sync_point;
    }
}

/* By component. */
static struct inflow *find_inflows(const struct vertex *vertices, struct components components,
                                   bool with_guessed) {
    struct inflow *inflows = allocate(arrlenu(components.members), sizeof *inflows);
    for (size_t component = arrlenu(components.members); --component;) {
        FOR_EACH (member, components.members[component])
            if (vertices[member].kind == VERTEX_WAIT)
                merge(&inflows[component],
                      (struct inflow){.longest = vertices[member].wait,
                                      .overdue = wait_is_overdue(vertices[member].wait)});
        FOR_EACH (member, components.members[component])
            FOR_EACH_PTR (edge, vertices[member].edges) {
                struct inflow onward = inflows[component];
                onward.sync_point = vertices[member].sync_point ?: onward.sync_point;
                if (components.of[edge->to] != component && (with_guessed || !edge->guessed))
                    merge(&inflows[components.of[edge->to]], onward);
            }
    }
    return inflows;
}

static const struct sync_point *next_sync_point(const struct vertex *vertices, const uint32_t *component_of,
                                                uint32_t vertex) {
    while (vertices[vertex].kind != VERTEX_SYNC_POINT) {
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
        struct table places = {0}; /* of this sync point's steps, plus one */
        FOR_EACH_PTR (edge, from->edges) {
            if (!from->sync_point || component_of[edge->to] != component_of[members[i]])
                continue;
            struct step step = {.sync_point = from->sync_point,
                                .next = next_sync_point(vertices, component_of, edge->to),
                                .enqueued = vertices[edge->to].kind == VERTEX_SYNC_POINT};
            uint64_t key = (uintptr_t)step.next + step.enqueued, place = table_number(&places, key);
            if (!steps || !place) {
                arrput(steps, step);
                place = arrlenu(steps);
                table_set(&places, key, place);
            }
            arrput(steps[place - 1].ranks, edge->rank);
        }
        table_free(&places);
    }
    return steps;
}

static struct blocker sink_blocker(const struct vertex *vertex, struct inflow inflow) {
    const struct sync_point *point = vertex->sync_point;
    if (vertex->kind == VERTEX_THREAD)
        return (struct blocker){.kind = BLOCKER_RANK,
                                .rank = vertex->rank,
                                .sync_point = inflow.sync_point,
                                .thread = vertex->thread,
                                .tears_down = vertex->tears_down};
    if (vertex->kind == VERTEX_WAIT)
        return (struct blocker){.kind = BLOCKER_WAIT,
                                .rank = wait_rank(vertex->wait),
                                .sync_point = inflow.sync_point,
                                .wait = vertex->wait,
                                .thread = vertex->wait->thread};
    enum blocker_kind kind = point->unknown_ranks ? BLOCKER_UNNAMED : BLOCKER_STALL;
    return (struct blocker){
        .kind = point->conflicts ? BLOCKER_MISMATCH : kind, .sync_point = point, .wait = point->wait};
}

static bool leads_on(const struct vertex *vertices, struct components components, size_t component) {
    FOR_EACH (member, components.members[component])
        FOR_EACH_PTR (edge, vertices[member].edges)
            if (components.of[edge->to] != component)
                return true;
    return false;
}

static int compare_blockers(const void *a, const void *b) {
    const struct blocker *first = a, *second = b;
    int order = COMPARE(second->overdue, first->overdue) ?: COMPARE(second->proven, first->proven);
    order = order ?: COMPARE(wait_ns(second->longest), wait_ns(first->longest));
    return order ?: COMPARE(first->rank ? first->rank->index : 0, second->rank ? second->rank->index : 0);
}

/* Whether a member has only just come. The others' waits were then for that member, and may be about to end.
 */
static bool has_newcomer(const struct sync_point *point) {
    for (size_t i = 0; point->op && i < op_side_count(point->op); i++) {
        const struct op *op = op_side(point->op, i).op;
        if (op &&
            op->member->process->last_seen_ns - op->issued_ns < idle_after(op->member->process->stall_ns))
            return true;
    }
    if (!point->op && point->comm)
        FOR_EACH (member, point->comm->members)
            FOR_EACH_PTR (wait, member->process->waits)
                if (wait->kind == point->kind && wait_ns(wait) < idle_after(wait->process->stall_ns))
                    return true;
    return false;
}

static void add_blocker(struct wait_graph *graph, struct blocker blocker, struct inflow inflow, bool proven) {
    blocker.longest = inflow.longest;
    blocker.overdue = inflow.overdue;
    blocker.proven = proven;
    if (!blocker.longest)
        return;
    if (blocker.kind == BLOCKER_STALL && blocker.overdue && !blocker.longest->gave_up)
        blocker.overdue = !has_newcomer(blocker.sync_point);
    arrput(graph->blockers, blocker);
}

static struct blocker cycle_blocker(const struct vertex *vertices, struct components components,
                                    size_t component) {
    struct step *steps = find_steps(vertices, components.of, components.members[component]);
    return (struct blocker){.kind = BLOCKER_CYCLE, .sync_point = steps->sync_point, .steps = steps};
}

/* A cycle without a guess in it stands whatever else its ranks wait for. One with a guess is a blocker only
 * if no wait leads out of it. */
void blockers_find(struct builder *builder) {
    const struct vertex *vertices = builder->vertices;
    struct components proven = find_components(vertices, false), all = find_components(vertices, true);
    struct inflow *proven_inflows = find_inflows(vertices, proven, false),
                  *inflows = find_inflows(vertices, all, true);
    for (size_t component = 1; component < arrlenu(proven.members); component++)
        if (arrlen(proven.members[component]) > 1)
            add_blocker(builder->graph, cycle_blocker(vertices, proven, component),
                        inflows[all.of[proven.members[component][0]]], true);
    for (size_t component = 1; component < arrlenu(all.members); component++) {
        uint32_t *members = all.members[component];
        bool has_proven_cycle = false;
        FOR_EACH (member, members)
            has_proven_cycle |= arrlen(proven.members[proven.of[member]]) > 1;
        if (has_proven_cycle || leads_on(vertices, all, component))
            continue;
        struct inflow sure = proven_inflows[proven.of[members[0]]], inflow = inflows[component];
        if (arrlen(members) > 1)
            add_blocker(builder->graph, cycle_blocker(vertices, all, component), inflow, false);
        else
            add_blocker(builder->graph, sink_blocker(&vertices[members[0]], sure.longest ? sure : inflow),
                        inflow, sure.longest && sure.overdue == inflow.overdue);
    }
    SORT(builder->graph->blockers, compare_blockers);
    free_components(proven);
    free_components(all);
    release(proven_inflows);
    release(inflows);
}
