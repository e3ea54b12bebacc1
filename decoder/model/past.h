/* A lane's operations, the folded ones included.
 *
 * In a large job a process keeps only its latest and its unfinished operations whole. Of the others it keeps
 * the arguments and the site, in stretches that all ranks with the same calls share. lane_op() and a cursor
 * still give them, without a node or a pace, and with a time that is estimated from the stretch's ends. */
#ifndef DECODER_MODEL_PAST_H
#define DECODER_MODEL_PAST_H

#include "decoder/model/process.h"

enum { SPAN_OPERATIONS = 64 }; /* spans end at multiples of this, so that those of two ranks are equal */

struct folded_op {
    int64_t count;
    int32_t root;
    uint16_t site;
    int8_t type, reduction;
    uint8_t operation, flags, state, padding[5];
};

struct span {
    int64_t first_seq, count, first_ns, last_ns;
    const struct folded_op *ops; /* in a pool */
};

struct past {
    struct member *member;
    int32_t peer, tag;  /* of a pair's lane */
    struct span *spans; /* by seq, and all before the lane's `ops` */
    int64_t count;
    struct op *recalled; /* what lane_op() gave last */
};

/* Folds the lane's first `count` operations. The caller takes them out of `ops`. */
void past_add(struct lane *lane, const struct op *ops, size_t count, struct pool *pool);

/* Forgets those from `seq` on. */
void past_withdraw(struct past *past, int64_t seq);

/* Like lane_op(), but it allocates nothing: a folded operation is put into `room`. */
const struct op *lane_peek(const struct process *process, const struct lane *lane, int64_t seq,
                           struct op *room);

/* Of all the operations before `seq`, the unread ones included; 0 if it cannot be known. See common/digest.h.
 */
uint64_t lane_digest(const struct process *process, const struct lane *lane, int64_t seq);

/* How many of its operations were read. */
static inline int64_t lane_count(const struct lane *lane) {
    return arrlen(lane->ops) + (lane->past ? lane->past->count : 0);
}

struct lane_cursor {
    const struct process *process;
    const struct lane *lane;
    const struct span *span; /* that `op` is from, or NULL */
    const struct op *op;     /* a folded one lasts only until the next step */
    ptrdiff_t spans_done, at;
    struct op room;
};

bool lane_step(struct lane_cursor *cursor);

/* The next step goes to what follows the span. */
static inline void lane_skip_span(struct lane_cursor *cursor) {
    cursor->at = cursor->span->count;
}

#define EACH_IN_LANE(cursor, of_member, of_lane) \
    for (struct lane_cursor cursor = {(of_member)->process, (of_lane)}; lane_step(&cursor);)

#endif
