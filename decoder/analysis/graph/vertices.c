#include "decoder/analysis/graph/vertices.h"

#include "common/hash.h"

enum { MOST_HEADS = 256 };

uint32_t vertex_for(struct builder *builder, uint64_t key, struct vertex vertex) {
    key = hash_mix(key, vertex.kind);
    if (!table_number(&builder->known, key)) {
        arrput(builder->vertices, vertex);
        table_set(&builder->known, key, arrlenu(builder->vertices));
    }
    return table_number(&builder->known, key) - 1;
}

uint32_t wait_vertex(struct builder *builder, const struct wait *wait) {
    struct vertex vertex = {
        .kind = VERTEX_WAIT, .wait = wait, .rank = wait_rank(wait), .thread = wait->thread};
    return vertex_for(builder, hash_mix(0, (uintptr_t)wait), vertex);
}

void add_edge(struct builder *builder, uint32_t to, bool guessed, struct rank *rank) {
    APPEND(current_vertex(builder)->edges, to, guessed, rank);
}

struct sync_point *lead_to(struct builder *builder, uint64_t key, struct sync_point point,
                           struct rank *rank) {
    uint32_t to = vertex_for(builder, hash_mix(key, point.kind), (struct vertex){.kind = VERTEX_SYNC_POINT});
    struct sync_point *known = builder->vertices[to].sync_point ?: duplicate(&point, sizeof point);
    builder->vertices[to].sync_point = known;
    known->wait = known->wait ?: current_vertex(builder)->wait;
    add_edge(builder, to, false, rank);
    return known;
}

struct sync_point *lead_to_op(struct builder *builder, const struct op *op, enum completion completion,
                              struct rank *rank) {
    struct position position = op_position(op);
    const struct comm *comm = position.comm;
    struct sync_point point = {
        .kind = WAIT_WORK, .op = op, .completion = completion, .comm = comm, .world = comm->world};
    return lead_to(builder, hash_mix(hash_bytes(0, &position, sizeof position), completion), point, rank);
}

const struct op **find_heads(const struct process *process, uint32_t last, enum completion completion) {
    const struct op **heads = NULL;
    const struct stream_dep *deps = process->deps;
    bool *covered = allocate(last + 1, sizeof *covered);
    covered[last] = completion > COMPLETION_DONE && deps[last].completion >= completion;
    for (uint32_t i = last; i > 0; i--) {
        if (!covered[i])
            continue;
        bool is_first = true;
        for (int side = 0; side < 2; side++)
            if (deps[deps[i].after[side]].completion >= completion) {
                covered[deps[i].after[side]] = true;
                is_first = false;
            }
        /* Peers have finished all that have passed but perhaps the last, so only that one counts. */
        if (deps[i].op && (is_first || completion == COMPLETION_PASSED))
            arrins(heads, 0, &process->ops[deps[i].op - 1]);
        if (heads && completion == COMPLETION_PASSED)
            break;
        if (arrlen(heads) > MOST_HEADS)
            (void)arrpop(heads);
    }
    release(covered);
    return heads;
}
