/* How hosts differ. Every profile here is a comparable one, and every list an stb_ds array. */
#pragma once

#include "decoder/analysis/hosts/fact_catalog.h"

struct contrast {
    const char *name, *label;
    const char *good, *bad; /* as they are shown */
    const char *why;        /* or NULL */
    bool bears;             /* on one of the topics that were asked about */
    int weight;
    const char **odd_hosts; /* from odd_hosts() only */
};

/* The facts whose values differ between two sets of hosts, the most relevant to `topics` first.
 * `uncompared` gets the labels of those that are known on one side only, or withheld under different keys. */
struct contrast *compare_hosts(const struct profile *good, const struct profile *bad, unsigned topics,
                               const char ***uncompared);

/* The facts on which most hosts agree, which is `good`, and a few do not. It takes three hosts. */
struct contrast *odd_hosts(const struct profile *hosts, unsigned topics);
