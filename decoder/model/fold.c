/* Folds the older operations that nothing can wait for any more, and drops their nodes. See past.h. */
#include "decoder/model/loader.h"
#include "decoder/model/past.h"

enum { DROPPED = UINT32_MAX };

struct folding {
    struct loader *loader;
    size_t first_kept;  /* no operation from here on is folded */
    bool *is_settled;   /* by node: it and all before it have finished, or only a checkpoint told of it */
    uint32_t *op_moves; /* by operation: its new index, or DROPPED */
    uint32_t *node_moves;
};

static void find_settled(struct folding *folding) {
    const struct process *process = folding->loader->process;
    bool *is_settled = folding->is_settled;
    is_settled[0] = true;
    for (ptrdiff_t i = 1; i < arrlen(process->nodes); i++) {
        const struct node *node = &process->nodes[i];
        is_settled[i] = node->closed && is_settled[node->after[0]] && is_settled[node->after[1]] &&
                        (!node->op || process->ops[node->op - 1].state == OP_FINISHED);
    }
    EACH (op, process->ops)
        is_settled[op->node] |=
            !op->pace.is_timed && !process->nodes[op->node].op && !process->nodes[op->node].after[0];
}

/* A lane keeps its last operation, and all from the first that must be kept. */
static void fold_lane(struct folding *folding, struct lane *lane) {
    const struct process *process = folding->loader->process;
    ptrdiff_t count = 0;
    for (; count + 1 < arrlen(lane->ops) && lane->ops[count] < folding->first_kept; count++) {
        const struct op *op = &process->ops[lane->ops[count]];
        if (!folding->is_settled[op->node] || op->issued_ns > process->frozen_ns)
            break;
        folding->op_moves[lane->ops[count]] = DROPPED;
    }
    if (!count)
        return;
    past_add(lane, process->ops, count, &folding->loader->store->pool);
    arrdeln(lane->ops, 0, count);
    TRIM(lane->ops);
}

static void move_lane(struct folding *folding, struct lane *lane) {
    EACH (index, lane->ops)
        *index = folding->op_moves[*index];
}

static void each_lane(struct folding *folding, void (*visit)(struct folding *folding, struct lane *lane)) {
    FOR (member, folding->loader->process->members) {
        visit(folding, &member->collectives);
        EACH_ENTRY (pair, member->pairs)
            visit(folding, pair->value);
    }
}

static void squeeze_ops(struct folding *folding) {
    struct process *process = folding->loader->process;
    uint32_t kept = 0;
    for (ptrdiff_t i = 0; i < arrlen(process->ops); i++) {
        if (folding->op_moves[i] == DROPPED)
            continue;
        folding->is_settled[process->ops[i].node] = false; /* so it keeps its node */
        process->ops[kept] = process->ops[i];
        folding->op_moves[i] = kept++;
    }
    arrsetlen(process->ops, kept);
}

/* A node that is dropped becomes node 0, which has ended too. */
static void squeeze_nodes(struct folding *folding) {
    struct process *process = folding->loader->process;
    uint32_t kept = 1, *moves = folding->node_moves;
    for (ptrdiff_t i = 1; i < arrlen(process->nodes); i++) {
        struct node node = process->nodes[i];
        if (folding->is_settled[i])
            continue;
        process->nodes[kept] = (struct node){{moves[node.after[0]], moves[node.after[1]]},
                                             node.op ? folding->op_moves[node.op - 1] + 1 : 0,
                                             node.closed,
                                             node.is_guess};
        moves[i] = kept++;
    }
    arrsetlen(process->nodes, kept);
    EACH (op, process->ops)
        op->node = moves[op->node];
    EACH (wait, process->waits)
        wait->node = moves[wait->node];
    FOR (member, process->members)
        member->tail = moves[member->tail];
}

static void move_nodes_in(struct table *table, const uint32_t *moves) {
    struct table moved = {0};
    for (size_t i = 0; table->slots && i <= table->mask; i++)
        table_set(&moved, table->slots[i].key, moves[table->slots[i].number]);
    table_free(table);
    *table = moved;
}

static void move_loader(struct folding *folding) {
    struct loader *loader = folding->loader;
    const uint32_t *moves = folding->node_moves;
    move_nodes_in(&loader->events, moves);
    move_nodes_in(&loader->works, moves);
    EACH (poll, loader->polls)
        poll->wait.node = moves[poll->wait.node];
    FOR (stream, loader->streams)
        stream->tail = moves[stream->tail];
    FOR (thread, loader->threads) {
        thread->last_gloo_node = moves[thread->last_gloo_node];
        for (struct call *call = thread->calls; call < thread->calls + MAX_CALL_DEPTH; call++) {
            call->wait.node = moves[call->wait.node];
            if (call < thread->calls + thread->depth && call->op_count)
                call->first_op = folding->op_moves[call->first_op];
        }
    }
}

void loader_fold(struct loader *loader, size_t kept_operations) {
    struct process *process = loader->process;
    size_t ops = arrlenu(process->ops), nodes = arrlenu(process->nodes);
    if (ops <= kept_operations)
        return;
    struct folding folding = {loader, ops - kept_operations, allocate(nodes, sizeof(bool)),
                              allocate(ops, sizeof(uint32_t)), allocate(nodes, sizeof(uint32_t))};
    FOR (thread, loader->threads)
        for (const struct call *call = thread->calls; call < thread->calls + thread->depth; call++)
            if (call->op_count && call->first_op < folding.first_kept)
                folding.first_kept = call->first_op;
    find_settled(&folding);
    each_lane(&folding, fold_lane);
    squeeze_ops(&folding);
    each_lane(&folding, move_lane);
    squeeze_nodes(&folding);
    move_loader(&folding);
    if (arrlenu(process->ops) < ops)
        process->folded_to = kept_operations;
    TRIM(process->ops);
    TRIM(process->nodes);
    release(folding.is_settled);
    release(folding.op_moves);
    release(folding.node_moves);
}
