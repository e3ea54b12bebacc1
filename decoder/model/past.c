#include "decoder/model/past.h"

#include "common/digest.h"

static struct folded_op fold(const struct op *op) {
    return (struct folded_op){op->count,     is_collective(op->operation) ? op->peer : 0,
                              op->site,      op->type,
                              op->reduction, op->operation,
                              op->flags,     op->state};
}

static struct op unfold(const struct past *past, const struct span *span, int64_t at) {
    const struct folded_op *op = &span->ops[at];
    int64_t ns = span->first_ns + (at ? (span->last_ns - span->first_ns) / (span->count - 1) * at : 0);
    return (struct op){past->member,
                       span->first_seq + at,
                       op->count,
                       ns,
                       is_collective(op->operation) ? op->root : past->peer,
                       past->tag,
                       0,
                       op->site,
                       op->type,
                       op->reduction,
                       op->operation,
                       op->flags,
                       op->state,
                       .pace.is_folded = true};
}

void past_add(struct lane *lane, const struct op *ops, size_t count, struct pool *pool) {
    const struct op *first = &ops[lane->ops[0]];
    struct past *past = lane->past = lane->past ?: NEW(struct past, first->member, first->peer, first->tag);
    for (size_t done = 0; done < count;) {
        struct folded_op folded[SPAN_OPERATIONS];
        const struct op *op = &ops[lane->ops[done]];
        struct span span = {op->seq, .first_ns = op->issued_ns};
        do {
            folded[span.count++] = fold(op);
            span.last_ns = op->issued_ns;
        } while (++done < count && op->seq % SPAN_OPERATIONS &&
                 (op = &ops[lane->ops[done]])->seq == span.first_seq + span.count);
        span.ops = pool_bytes(pool, folded, span.count * sizeof *folded);
        arrput(past->spans, span);
    }
    past->count += (int64_t)count;
    TRIM(past->spans);
}

void past_withdraw(struct past *past, int64_t seq) {
    while (arrlen(past->spans)) {
        struct span *span = &arrlast(past->spans);
        int64_t kept = least(greatest(seq - span->first_seq, 0), span->count);
        past->count -= span->count - kept;
        span->count = kept;
        if (kept)
            return;
        (void)arrpop(past->spans);
    }
}

static const struct span *span_with(const struct past *past, int64_t seq) {
    for (ptrdiff_t low = 0, high = past ? arrlen(past->spans) : 0; low < high;) {
        ptrdiff_t middle = (low + high) / 2;
        const struct span *span = &past->spans[middle];
        if (seq < span->first_seq)
            high = middle;
        else if (seq >= span->first_seq + span->count)
            low = middle + 1;
        else
            return span;
    }
    return NULL;
}

struct op *lane_whole_op(const struct process *process, const struct lane *lane, int64_t seq) {
    if (!lane || seq > lane->last_seq || seq < 1)
        return NULL;
    int64_t low = greatest(arrlen(lane->ops) - 1 - (lane->last_seq - seq), 0), high = arrlen(lane->ops) - 1;
    for (int64_t at = low; low <= high;
         at = (low + high) / 2) { /* the first try hits unless there are gaps */
        struct op *op = &process->ops[lane->ops[at]];
        if (op->seq == seq)
            return op;
        if (op->seq < seq)
            low = at + 1;
        else
            high = at - 1;
    }
    return NULL;
}

const struct op *lane_peek(const struct process *process, const struct lane *lane, int64_t seq,
                           struct op *room) {
    const struct op *whole = lane_whole_op(process, lane, seq);
    const struct span *span = whole || !lane ? NULL : span_with(lane->past, seq);
    if (span)
        *room = unfold(lane->past, span, seq - span->first_seq);
    return span ? room : whole;
}

struct op *lane_op(const struct process *process, const struct lane *lane, int64_t seq) {
    struct op room;
    const struct op *op = lane_peek(process, lane, seq, &room);
    if (op != &room)
        return (struct op *)op;
    if (!lane->past->recalled || lane->past->recalled->seq != seq)
        lane->past->recalled = duplicate(op, sizeof *op);
    return lane->past->recalled;
}

uint64_t lane_digest(const struct process *process, const struct lane *lane, int64_t seq) {
    int64_t at = lane->digest_seq ?: 1;
    uint64_t digest = at > seq ? 0 : lane->digest_seq ? lane->digest : FIRST_DIGEST;
    for (; at < seq && digest; at++) {
        struct op room;
        const struct op *op = lane_peek(process, lane, at, &room);
        digest = op && op->issued_ns <= process->frozen_ns
                     ? digest_add(digest, op->operation,
                                  &(struct op_fields){.peer = op->peer,
                                                      .count = op->count,
                                                      .type = op->type,
                                                      .reduction = op->reduction})
                     : 0;
    }
    return digest;
}

bool lane_step(struct lane_cursor *cursor) {
    const struct past *past = cursor->lane->past;
    if (cursor->span && cursor->at == cursor->span->count)
        cursor->spans_done++, cursor->at = 0;
    cursor->span = past && cursor->spans_done < arrlen(past->spans) ? &past->spans[cursor->spans_done] : NULL;
    if (cursor->span) {
        cursor->room = unfold(past, cursor->span, cursor->at++);
        cursor->op = &cursor->room;
        return true;
    }
    if (cursor->at == arrlen(cursor->lane->ops))
        return false;
    cursor->op = &cursor->process->ops[cursor->lane->ops[cursor->at++]];
    return true;
}
