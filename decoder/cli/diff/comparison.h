/* What differs between two runs, two hosts of one run, or two of doctor's snapshots. */
#pragma once

#include "decoder/analysis/hosts/compare.h"
#include "decoder/diagnosis/verdict.h"

/* One of the two things that are compared. */
struct subject {
    const char *operand;
    const struct verdict *verdict; /* NULL for a snapshot */
    const char *host;              /* if it is only that host of the run */
    struct member **members;       /* of its ranks; set by compare_subjects() */
    struct profile *hosts;         /* an array of comparable profiles */
};

struct change {
    const char *kind; /* calls, result, transport, timing, ranks or host */
    struct contrast difference;
};

struct comparison {
    struct subject good, bad;
    bool seeks_odd_host;    /* both are the same run: `good` is most of its hosts, and `bad` the rest */
    struct change *changes; /* array: behaviour first, then the hosts' facts by their relevance to it */
    unsigned topics;        /* that the behaviour points to */
    const char **uncompared;
};

static inline bool subject_holds(const struct subject *subject, const struct rank *rank) {
    return rank->process && (!subject->host || equal(rank->process->identity.host, subject->host));
}

static inline void comparison_add(struct comparison *comparison, const char *kind, const char *label,
                                  const char *good, const char *bad) {
    struct contrast difference = {.name = kind, .label = label, .good = good, .bad = bad, .bears = true};
    arrput(comparison->changes, ((struct change){.kind = kind, .difference = difference}));
}
