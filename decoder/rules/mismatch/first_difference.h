/* Finds the first position of a communicator at which its members' calls differ. */
#pragma once

#include "decoder/analysis/align.h"

/* In the operations that were read: one side's, or NULL. Threads may each take another communicator. */
const struct op *first_differing_collective(const struct comm *comm);
const struct op *first_differing_send(const struct comm *comm);

/* In those before them, of which only hashes and digests are left. */
struct digest_mismatch {
    const struct comm *comm;
    struct rank **suspects;      /* NULL if there is none */
    int64_t first_seq, last_seq; /* it lies in this range */
    bool is_pairwise;
};

struct digest_mismatch collective_digest_mismatch(const struct comm *comm, int64_t before_seq);
struct digest_mismatch pair_digest_mismatch(const struct comm *comm);
