/* Folds the older operations that nothing can wait for any more, and drops their nodes. See past.h. */
#include "decoder/replay/history.h"
#include "decoder/replay/state.h"

enum { DROPPED = UINT32_MAX };

struct folding {
    struct replay *replay;
    size_t first_kept;  /* no operation from here on is folded */
    bool *is_settled;   /* by node: it and all before it have finished, or only a checkpoint told of it */
    uint32_t *op_moves; /* by operation: its new index, or DROPPED */
    uint32_t *node_moves;
};

static void find_settled(struct folding *folding) {
    const struct process *process = folding->replay->process;
    bool *is_settled = folding->is_settled;
    is_settled[0] = true;
    for (ptrdiff_t i = 1; i < arrlen(process->deps); i++) {
        const struct stream_dep *dep = &process->deps[i];
        is_settled[i] = dep->closed && is_settled[dep->after[0]] && is_settled[dep->after[1]] &&
                        (!dep->op || process->ops[dep->op - 1].state == OP_FINISHED);
    }
    FOR_EACH_PTR (op, process->ops)
        is_settled[op->dep] |=
            !op->timing.is_timed && !process->deps[op->dep].op && !process->deps[op->dep].after[0];
}

/* A lane keeps its last operation, and all from the first that must be kept. */
static void fold_lane(struct folding *folding, struct op_sequence *sequence) {
    const struct process *process = folding->replay->process;
    ptrdiff_t count = 0;
    for (; count + 1 < arrlen(sequence->ops) && sequence->ops[count] < folding->first_kept; count++) {
        const struct op *op = &process->ops[sequence->ops[count]];
        if (!folding->is_settled[op->dep] || op->issued_ns > process->gave_up_ns)
            break;
        folding->op_moves[sequence->ops[count]] = DROPPED;
    }
    if (!count)
        return;
    history_add(sequence, process->ops, count, &folding->replay->store->pool);
    arrdeln(sequence->ops, 0, count);
    TRIM(sequence->ops);
}

static void move_lane(struct folding *folding, struct op_sequence *sequence) {
    FOR_EACH_PTR (index, sequence->ops)
        *index = folding->op_moves[*index];
}

static void each_lane(struct folding *folding,
                      void (*visit)(struct folding *folding, struct op_sequence *sequence)) {
    FOR_EACH (member, folding->replay->process->members) {
        visit(folding, &member->collectives);
        FOR_EACH_ENTRY (pair, member->pairs)
            visit(folding, pair->value);
    }
}

static void squeeze_ops(struct folding *folding) {
    struct process *process = folding->replay->process;
    uint32_t kept = 0;
    for (ptrdiff_t i = 0; i < arrlen(process->ops); i++) {
        if (folding->op_moves[i] == DROPPED)
            continue;
        folding->is_settled[process->ops[i].dep] = false; /* so it keeps its node */
        process->ops[kept] = process->ops[i];
        folding->op_moves[i] = kept++;
    }
    arrsetlen(process->ops, kept);
}

/* A node that is dropped becomes node 0, which has ended too. */
static void squeeze_nodes(struct folding *folding) {
    struct process *process = folding->replay->process;
    uint32_t kept = 1, *moves = folding->node_moves;
    for (ptrdiff_t i = 1; i < arrlen(process->deps); i++) {
        struct stream_dep dep = process->deps[i];
        if (folding->is_settled[i])
            continue;
        process->deps[kept] = (struct stream_dep){{moves[dep.after[0]], moves[dep.after[1]]},
                                                  dep.op ? folding->op_moves[dep.op - 1] + 1 : 0,
                                                  dep.closed,
                                                  dep.is_guess};
        moves[i] = kept++;
    }
    arrsetlen(process->deps, kept);
    FOR_EACH_PTR (op, process->ops)
        op->dep = moves[op->dep];
    FOR_EACH_PTR (wait, process->waits)
        wait->dep = moves[wait->dep];
    FOR_EACH (member, process->members)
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
    struct replay *replay = folding->replay;
    const uint32_t *moves = folding->node_moves;
    move_nodes_in(&replay->events, moves);
    move_nodes_in(&replay->works, moves);
    FOR_EACH_PTR (poll, replay->polls)
        poll->wait.dep = moves[poll->wait.dep];
    FOR_EACH (stream, replay->streams)
        stream->tail = moves[stream->tail];
    FOR_EACH (thread, replay->threads) {
        thread->last_hand_over = moves[thread->last_hand_over];
        for (struct call *call = thread->calls; call < thread->calls + MAX_CALL_DEPTH; call++) {
            call->wait.dep = moves[call->wait.dep];
            if (call < thread->calls + thread->depth && call->op_count)
                call->first_op = folding->op_moves[call->first_op];
        }
    }
}

void replay_fold(struct replay *replay, size_t kept_operations) {
    struct process *process = replay->process;
    size_t ops = arrlenu(process->ops), deps = arrlenu(process->deps);
    if (ops <= kept_operations)
        return;
    struct folding folding = {replay, ops - kept_operations, allocate(deps, sizeof(bool)),
                              allocate(ops, sizeof(uint32_t)), allocate(deps, sizeof(uint32_t))};
    FOR_EACH (thread, replay->threads)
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
    TRIM(process->deps);
    release(folding.is_settled);
    release(folding.op_moves);
    release(folding.node_moves);
}
