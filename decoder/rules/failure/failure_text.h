/* The text of a finding that is made of several processes' failures. */
#pragma once

#include "decoder/rules/failure/failure.h"

struct failure_group {
    const struct failure_set *set;
    struct failure **failures; /* with one code, the most telling first */
    bool is_job_wide;          /* part of an end that came to every rank from outside */
    bool is_first;             /* so its text also gives the consequences */
};

describer describe_failures;

/* Those that the failures are blamed on. */
struct rank **failed_ranks(struct failure **failures);
