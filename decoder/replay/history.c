#include "decoder/replay/history.h"

#include "common/digest.h"

static struct folded_op fold(const struct op *op) {
    return (struct folded_op){op->count,     is_collective(op->operation) ? op->peer : 0,
                              op->site,      op->type,
                              op->reduction, op->operation,
                              op->flags,     op->state};
}

static struct op unfold(const struct history *history, const struct op_run *span, int64_t at) {
    const struct folded_op *op = &span->ops[at];
    int64_t ns = span->first_ns + (at ? (span->last_ns - span->first_ns) / (span->count - 1) * at : 0);
    return (struct op){history->member,
                       span->first_seq + at,
                       op->count,
                       ns,
                       is_collective(op->operation) ? op->root : history->peer,
                       history->tag,
                       0,
                       op->site,
                       op->type,
                       op->reduction,
                       op->operation,
                       op->flags,
                       op->state,
                       .timing.is_folded = true};
}

void history_add(struct op_sequence *sequence, const struct op *ops, size_t count, struct pool *pool) {
    const struct op *first = &ops[sequence->ops[0]];
    struct history *history = sequence->history =
        sequence->history ?: NEW(struct history, first->member, first->peer, first->tag);
    for (size_t done = 0; done < count;) {
        struct folded_op folded[SPAN_OPERATIONS];
        const struct op *op = &ops[sequence->ops[done]];
        struct op_run span = {op->seq, .first_ns = op->issued_ns};
        do {
            folded[span.count++] = fold(op);
            span.last_ns = op->issued_ns;
        } while (++done < count && op->seq % SPAN_OPERATIONS &&
                 (op = &ops[sequence->ops[done]])->seq == span.first_seq + span.count);
        span.ops = pool_bytes(pool, folded, span.count * sizeof *folded);
        arrput(history->spans, span);
    }
    history->count += (int64_t)count;
    TRIM(history->spans);
}

void history_withdraw(struct history *history, int64_t seq) {
    while (arrlen(history->spans)) {
        struct op_run *span = &arrlast(history->spans);
        int64_t kept = min64(max64(seq - span->first_seq, 0), span->count);
        history->count -= span->count - kept;
        span->count = kept;
        if (kept)
            return;
        (void)arrpop(history->spans);
    }
}

static const struct op_run *span_with(const struct history *history, int64_t seq) {
    for (ptrdiff_t low = 0, high = history ? arrlen(history->spans) : 0; low < high;) {
        ptrdiff_t middle = (low + high) / 2;
        const struct op_run *span = &history->spans[middle];
        if (seq < span->first_seq)
            high = middle;
        else if (seq >= span->first_seq + span->count)
            low = middle + 1;
        else
            return span;
    }
    return NULL;
}

struct op *sequence_whole_op(const struct process *process, const struct op_sequence *sequence, int64_t seq) {
    if (!sequence || seq > sequence->last_seq || seq < 1)
        return NULL;
    int64_t low = max64(arrlen(sequence->ops) - 1 - (sequence->last_seq - seq), 0),
            high = arrlen(sequence->ops) - 1;
    for (int64_t at = low; low <= high;
         at = (low + high) / 2) { /* the first try hits unless there are gaps */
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
    const struct op_run *span = whole || !sequence ? NULL : span_with(sequence->history, seq);
    if (span)
        *room = unfold(sequence->history, span, seq - span->first_seq);
    return span ? room : whole;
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
    int64_t at = sequence->digest_seq ?: 1;
    uint64_t digest = at > seq ? 0 : sequence->digest_seq ? sequence->digest : FIRST_DIGEST;
    for (; at < seq && digest; at++) {
        struct op room;
        const struct op *op = sequence_peek(process, sequence, at, &room);
        digest = op && op->issued_ns <= process->gave_up_ns
                     ? digest_add(digest, op->operation,
                                  &(struct op_fields){.peer = op->peer,
                                                      .count = op->count,
                                                      .type = op->type,
                                                      .reduction = op->reduction})
                     : 0;
    }
    return digest;
}

bool sequence_step(struct sequence_cursor *cursor) {
    const struct history *history = cursor->sequence->history;
    if (cursor->span && cursor->at == cursor->span->count)
        cursor->spans_done++, cursor->at = 0;
    cursor->span =
        history && cursor->spans_done < arrlen(history->spans) ? &history->spans[cursor->spans_done] : NULL;
    if (cursor->span) {
        cursor->room = unfold(history, cursor->span, cursor->at++);
        cursor->op = &cursor->room;
        return true;
    }
    if (cursor->at == arrlen(cursor->sequence->ops))
        return false;
    cursor->op = &cursor->process->ops[cursor->sequence->ops[cursor->at++]];
    return true;
}
