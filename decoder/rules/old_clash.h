/* Calls that differed before the records that were read, as hashes and digests show. */
#pragma once

#include "decoder/job/model.h"

struct old_clash {
    struct rank **suspects;      /* NULL if there is no clash */
    int64_t first_seq, last_seq; /* it lies in this range */
    bool is_pairwise;
};

/* Only one that is older than `seq`. */
struct old_clash old_collective_clash(const struct comm *comm, int64_t seq);
struct old_clash old_pair_clash(const struct comm *comm);
