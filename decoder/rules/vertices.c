/* Makes the wait graph's vertices, each once. */
#include "decoder/rules/vertices.h"

#include "common/hash.h"

enum { MOST_HEADS = 256 };

uint32_t vertex_for(struct builder *builder, uint64_t key, struct vertex vertex,
                    const struct meeting *meeting) {
    key = hash_mix(key, vertex.kind);
    if (hmgeti(builder->known, key) >= 0)
        return hmget(builder->known, key);
    vertex.meeting = meeting ? duplicate(meeting, sizeof *meeting) : NULL;
    hmput(builder->known, key, arrlen(builder->vertices));
    arrput(builder->vertices, vertex);
    return arrlen(builder->vertices) - 1;
}

uint32_t wait_vertex(struct builder *builder, const struct wait *wait) {
    return vertex_for(builder, hash_mix(0, (uintptr_t)wait), (struct vertex){VERTEX_WAIT, .wait = wait},
                      NULL);
}

uint32_t meeting_vertex(struct builder *builder, uint64_t key, struct meeting meeting) {
    uint32_t vertex =
        vertex_for(builder, hash_mix(key, meeting.kind), (struct vertex){VERTEX_MEETING}, &meeting);
    struct meeting *known = builder->vertices[vertex].meeting;
    known->wait = known->wait ?: meeting.wait;
    return vertex;
}

void add_edge(struct builder *builder, uint32_t from, uint32_t to, bool soft, struct rank *rank) {
    arrput(builder->vertices[from].edges, ((struct edge){to, soft, rank}));
}

const struct op **find_heads(const struct process *process, uint32_t last, enum outlook outlook) {
    const struct op **heads = NULL;
    const struct node *nodes = process->nodes;
    bool *covered = allocate(last + 1, sizeof *covered);
    covered[last] = outlook > OUTLOOK_DONE && nodes[last].outlook >= outlook;
    for (uint32_t i = last; i > 0; i--) {
        if (!covered[i])
            continue;
        bool is_first = true;
        for (int side = 0; side < 2; side++)
            if (nodes[nodes[i].after[side]].outlook >= outlook)
                covered[nodes[i].after[side]] = true, is_first = false;
        /* Peers have finished all of these but perhaps the last. */
        if (nodes[i].op && outlook == OUTLOOK_PASSED && !heads)
            is_first = true;
        if (nodes[i].op && is_first)
            arrins(heads, 0, &process->ops[nodes[i].op - 1]);
        if (heads && outlook == OUTLOOK_PASSED)
            break;
        if (arrlen(heads) > MOST_HEADS)
            (void)arrpop(heads);
    }
    release(covered);
    return heads;
}

uint32_t op_vertex(struct builder *builder, const struct op *op, enum outlook outlook,
                   const struct wait *wait) {
    struct position position = op_position(op);
    position.level = outlook;
    const struct comm *comm = op->member->comm;
    return meeting_vertex(builder, hash_bytes(0, &position, sizeof position),
                          (struct meeting){WAIT_WORK, op, outlook, wait, comm, comm->world});
}
