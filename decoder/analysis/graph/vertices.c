#include "decoder/analysis/graph/vertices.h"

#include "common/hash.h"

enum { MOST_HEADS = 256 };

uint32_t vertex_for(struct builder *builder, uint64_t key, struct vertex vertex,
                    const struct sync_point *sync_point) {
    key = hash_mix(key, vertex.kind);
    if (table_number(&builder->known, key))
        return table_number(&builder->known, key) - 1;
    vertex.sync_point = sync_point ? duplicate(sync_point, sizeof *sync_point) : NULL;
    arrput(builder->vertices, vertex);
    table_set(&builder->known, key, arrlenu(builder->vertices));
    return arrlen(builder->vertices) - 1;
}

uint32_t wait_vertex(struct builder *builder, const struct wait *wait) {
    return vertex_for(builder, hash_mix(0, (uintptr_t)wait),
                      (struct vertex){.kind = VERTEX_WAIT, .wait = wait}, NULL);
}

uint32_t sync_point_vertex(struct builder *builder, uint64_t key, struct sync_point sync_point) {
    uint32_t vertex = vertex_for(builder, hash_mix(key, sync_point.kind),
                                 (struct vertex){.kind = VERTEX_SYNC_POINT}, &sync_point);
    struct sync_point *known = builder->vertices[vertex].sync_point;
    known->wait = known->wait ?: sync_point.wait;
    return vertex;
}

void add_edge(struct builder *builder, uint32_t from, uint32_t to, bool guessed, struct rank *rank) {
    arrput(builder->vertices[from].edges, ((struct edge){to, guessed, rank}));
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
        /* Peers have finished all of these but perhaps the last. */
        if (deps[i].op && completion == COMPLETION_PASSED && !heads)
            is_first = true;
        if (deps[i].op && is_first)
            arrins(heads, 0, &process->ops[deps[i].op - 1]);
        if (heads && completion == COMPLETION_PASSED)
            break;
        if (arrlen(heads) > MOST_HEADS)
            (void)arrpop(heads);
    }
    release(covered);
    return heads;
}

uint32_t op_vertex(struct builder *builder, const struct op *op, enum completion completion,
                   const struct wait *wait) {
    struct position position = op_position(op);
    position.level = completion;
    const struct comm *comm = op->member->comm;
    return sync_point_vertex(builder, hash_bytes(0, &position, sizeof position),
                             (struct sync_point){.kind = WAIT_WORK,
                                                 .op = op,
                                                 .completion = completion,
                                                 .wait = wait,
                                                 .comm = comm,
                                                 .world = comm->world});
}
