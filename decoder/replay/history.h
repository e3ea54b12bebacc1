/* A lane's operations, the folded ones included.
 *
 * In a large job a process keeps only its latest and its unfinished operations whole. Of the others it keeps
 * the arguments and the site, in stretches that all ranks with the same calls share. sequence_op() and a
 * cursor still give them, without a node or a pace, and with a time that is estimated from the stretch's
 * ends. */
#pragma once

#include "decoder/replay/process.h"

enum { SPAN_OPERATIONS = 64 }; /* spans end at multiples of this, so that those of two ranks are equal */

struct folded_op {
    int64_t count;
    int32_t root;
    uint16_t site;
    int8_t type, reduction;
    uint8_t operation, flags, state, padding[5];
};

struct op_run {
    int64_t first_seq, count, first_ns, last_ns;
    const struct folded_op *ops; /* in a pool */
};

struct history {
    struct member *member;
    int32_t peer, tag;    /* of a pair's lane */
    struct op_run *spans; /* by seq, and all before the lane's `ops` */
    int64_t count;
    struct op *recalled; /* what sequence_op() gave last */
};

/* Folds the lane's first `count` operations. The caller takes them out of `ops`. */
void history_add(struct op_sequence *sequence, const struct op *ops, size_t count, struct pool *pool);

/* Forgets those from `seq` on. */
void history_withdraw(struct history *history, int64_t seq);

/* Like sequence_op(), but it allocates nothing: a folded operation is put into `room`. */
const struct op *sequence_peek(const struct process *process, const struct op_sequence *sequence, int64_t seq,
                               struct op *room);

/* Of all the operations before `seq`, the unread ones included; 0 if it cannot be known. See common/digest.h.
 */
uint64_t sequence_digest(const struct process *process, const struct op_sequence *sequence, int64_t seq);

/* How many of its operations were read. */
static inline int64_t sequence_count(const struct op_sequence *sequence) {
    return arrlen(sequence->ops) + (sequence->history ? sequence->history->count : 0);
}

struct sequence_cursor {
    const struct process *process;
    const struct op_sequence *sequence;
    const struct op_run *span; /* that `op` is from, or NULL */
    const struct op *op;       /* a folded one lasts only until the next step */
    ptrdiff_t spans_done, at;
    struct op room;
};

bool sequence_step(struct sequence_cursor *cursor);

/* The next step goes to what follows the span. */
static inline void sequence_skip_span(struct sequence_cursor *cursor) {
    cursor->at = cursor->span->count;
}

#define FOR_EACH_OP(cursor, of_member, of_lane) \
    for (struct sequence_cursor cursor = {(of_member)->process, (of_lane)}; sequence_step(&cursor);)
