#include "decoder/replay/history.h"

#include "common/digest.h"

static struct compact_op compact(const struct op *op) {
    return (struct compact_op){.count = op->count,
                               .root = is_collective(op->operation) ? op->peer : 0,
                               .site = op->site,
                               .type = op->type,
                               .reduction = op->reduction,
                               .operation = op->operation,
                               .flags = op->flags,
                               .state = op->state};
}

static struct op expand(const struct history *history, const struct op_run *op_run, int64_t at) {
    const struct compact_op *op = &op_run->ops[at];
    int64_t step_ns = at ? (op_run->last_ns - op_run->first_ns) / (op_run->count - 1) : 0;
    return (struct op){.member = history->member,
                       .seq = op_run->first_seq + at,
                       .count = op->count,
                       .issued_ns = op_run->first_ns + step_ns * at,
                       .peer = is_collective(op->operation) ? op->root : history->peer,
                       .tag = history->tag,
                       .site = op->site,
                       .type = op->type,
                       .reduction = op->reduction,
                       .operation = op->operation,
                       .flags = op->flags,
                       .state = op->state,
                       .timing.is_compacted = true};
}

void history_add(struct op_sequence *sequence, const struct op *ops, size_t count, struct pool *pool) {
    const struct op *first = &ops[sequence->ops[0]];
    if (!sequence->history)
        sequence->history =
            NEW(struct history, .member = first->member, .peer = first->peer, .tag = first->tag);
    struct compact_op compacted[OP_RUN_LENGTH];
    struct op_run op_run = {0};
    for (size_t i = 0; i < count; i++) {
        const struct op *op = &ops[sequence->ops[i]];
        if (!op_run.count)
            op_run = (struct op_run){.first_seq = op->seq, .first_ns = op->issued_ns};
        compacted[op_run.count++] = compact(op);
        op_run.last_ns = op->issued_ns;
        if (i + 1 < count && op->seq % OP_RUN_LENGTH && ops[sequence->ops[i + 1]].seq == op->seq + 1)
            continue;
        op_run.ops = pool_bytes(pool, compacted, op_run.count * sizeof *compacted);
        arrput(sequence->history->op_runs, op_run);
        op_run.count = 0;
    }
    sequence->history->count += (int64_t)count;
    TRIM(sequence->history->op_runs);
}

void history_withdraw(struct history *history, int64_t seq) {
    while (arrlen(history->op_runs)) {
        struct op_run *op_run = &arrlast(history->op_runs);
        int64_t kept = min64(max64(seq - op_run->first_seq, 0), op_run->count);
        history->count -= op_run->count - kept;
        op_run->count = kept;
        if (kept)
            return;
        (void)arrpop(history->op_runs);
    }
}

static int compare_with_op_run(const void *key, const void *element) {
    const struct op_run *op_run = element;
    int64_t seq = *(const int64_t *)key;
    return seq < op_run->first_seq ? -1 : seq >= op_run->first_seq + op_run->count;
}

struct op *sequence_whole_op(const struct process *process, const struct op_sequence *sequence, int64_t seq) {
    if (!sequence || seq > sequence->last_seq || seq < 1)
        return NULL;
    int64_t high = arrlen(sequence->ops) - 1, low = max64(high - (sequence->last_seq - seq), 0);
    /* The first try hits unless there are gaps. */
    for (int64_t at = low; low <= high; at = (low + high) / 2) {
        struct op *op = &process->ops[sequence->ops[at]];
        if (op->seq == seq)
            return op;
        if (op->seq < seq)
            low = at + 1;
        else
            high = at - 1;
    }
    return NULL;
}

const struct op *sequence_peek(const struct process *process, const struct op_sequence *sequence, int64_t seq,
                               struct op *room) {
    const struct op *whole = sequence_whole_op(process, sequence, seq);
    if (whole || !sequence || !sequence->history || !sequence->history->op_runs)
        return whole;
    const struct op_run *all = sequence->history->op_runs,
                        *found = bsearch(&seq, all, arrlenu(all), sizeof *all, compare_with_op_run);
    if (!found)
        return NULL;
    *room = expand(sequence->history, found, seq - found->first_seq);
    return room;
}

struct op *sequence_op(const struct process *process, const struct op_sequence *sequence, int64_t seq) {
    struct op room;
    const struct op *op = sequence_peek(process, sequence, seq, &room);
    if (op != &room)
        return (struct op *)op;
    if (!sequence->history->recalled || sequence->history->recalled->seq != seq)
        sequence->history->recalled = duplicate(op, sizeof *op);
    return sequence->history->recalled;
}

uint64_t sequence_digest(const struct process *process, const struct op_sequence *sequence, int64_t seq) {
    int64_t first = sequence->digest_seq ?: 1;
    uint64_t digest = sequence->digest_seq ? sequence->digest : FIRST_DIGEST;
    for (int64_t at = first; at < seq && digest; at++) {
        struct op room;
        const struct op *op = sequence_peek(process, sequence, at, &room);
        if (!op || op->issued_ns > process->gave_up_ns)
            return 0;
        struct op_fields fields = {
            .peer = op->peer, .count = op->count, .type = op->type, .reduction = op->reduction};
        digest = digest_add(digest, op->operation, &fields);
    }
    return first > seq ? 0 : digest;
}

bool sequence_step(struct sequence_cursor *cursor) {
    const struct history *history = cursor->sequence->history;
    if (cursor->op_run && cursor->at == cursor->op_run->count) {
        cursor->op_runs_done++;
        cursor->at = 0;
    }
    cursor->op_run = NULL;
    if (history && cursor->op_runs_done < arrlen(history->op_runs)) {
        cursor->op_run = &history->op_runs[cursor->op_runs_done];
        cursor->room = expand(history, cursor->op_run, cursor->at++);
        cursor->op = &cursor->room;
        return true;
    }
    if (cursor->at == arrlen(cursor->sequence->ops))
        return false;
    cursor->op = &cursor->process->ops[cursor->sequence->ops[cursor->at++]];
    return true;
}
