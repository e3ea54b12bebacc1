/* Where two ranks' collectives first parted, which may be earlier than where they stopped. */
#pragma once

#include "decoder/rules/finding.h"

struct divergence {
    const struct member *odd, *usual;
    int64_t first_seq; /* at which their call sites parted; 0 if that was not before `seq` */
    int64_t seq;
};

/* Reads more of the two members' traces, if only their ends were read. */
struct divergence divergence_find(const struct member *odd, const struct member *usual, int64_t seq);

/* If they parted, adds two columns of their operations, under these titles. */
void describe_divergence(struct description *out, const struct divergence *divergence, const char *odd_title,
                         const char *usual_title);
