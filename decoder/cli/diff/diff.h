/* What differs between two runs, two hosts of one run, or two of doctor's snapshots. */
#pragma once

#include "decoder/analysis/hosts/compare.h"
#include "decoder/rules/verdict.h"

#include <stdio.h>

/* One of the two things that are compared. */
struct subject {
    const char *operand;
    const struct verdict *verdict; /* NULL for a snapshot */
    const char *host;              /* if it is only that host of the run */
    struct profile *hosts;         /* an array of comparable profiles */
};

struct change {
    const char *kind; /* calls, result, transport, timing, ranks or host */
    struct contrast difference;
};

struct comparison {
    struct subject good, bad;
    bool seeks_odd_host;    /* both are the same run: `good` is most of its hosts, and `bad` the rest */
    struct change *changes; /* array: behaviour first, then the hosts' facts by their bearing on it */
    unsigned topics;        /* that the behaviour points to */
    const char **uncompared;
};

static inline bool subject_holds(const struct subject *subject, const struct rank *rank) {
    return rank->process && (!subject->host || equal(rank->process->identity.host, subject->host));
}

/* An array of the members of its ranks. */
struct member **subject_members(const struct subject *subject);

void comparison_add(struct comparison *comparison, const char *kind, const char *label, const char *good,
                    const char *bad);

/* calls.c: for two different runs. */
void compare_calls(struct comparison *comparison);
void compare_timing(struct comparison *comparison);

/* The member or operation of another run that stands where this one does, or NULL. */
struct member *member_counterpart(const struct run *other, const struct member *member);
const struct op_sequence *sequence_counterpart(const struct run *other, const struct op *op);

/* Fills in the changes. */
void compare_subjects(struct comparison *comparison);

/* show.c */
void comparison_print(FILE *out, const struct comparison *comparison, bool all);
void comparison_print_json(FILE *out, const struct comparison *comparison);
