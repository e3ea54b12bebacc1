/* How hosts differ. Every profile here is a comparable one, and every list an stb_ds array. */
#pragma once

#include "decoder/analysis/hosts/profile.h"
#include "decoder/platform/host_facts.h"

/* One fact that differs. */
struct contrast {
    const char *name, *label;
    const char *good, *bad; /* as they are shown */
    const char *why;        /* or NULL */
    bool bears;             /* it is relevant to one of the topics that were asked about */
    int weight;
    const char **odd_hosts; /* from odd_hosts() only */
};

/* The facts whose values differ between two sets of hosts, the most relevant to `topics` first.
 * `uncompared` gets the labels of those that are known on one side only, or withheld under different keys. */
struct contrast *compare_hosts(const struct profile *good, const struct profile *bad, unsigned topics,
                               const char ***uncompared);

/* The facts on which most hosts agree, which is `good`, and a few do not. It takes three hosts. */
struct contrast *odd_hosts(const struct profile *hosts, unsigned topics);

/* The facts in which a few hosts differ from most, or in which the only two differ. */
struct host_contrasts {
    size_t hosts;
    const char *left, *right; /* titles for `good` and `bad` */
    struct contrast *contrasts;
};
struct host_contrasts host_contrasts(const struct profile *hosts);
