/* The spans in which a process did not run, because it was stopped or frozen. They count toward no wait. */
#pragma once

#include "common/records.h"

struct suspension {
    int64_t from_ns, until_ns;
    int64_t total_ns; /* of this one and all before it, even those whose records were not kept */
};

/* `all` is an array in order of time, without overlaps. A span that is there already changes nothing. */
void suspensions_add(struct suspension **all, struct suspension added);

/* For a `suspended` record at `ns`. */
void suspensions_note(struct suspension **all, const struct suspended_fields *fields, int64_t ns);

/* How much of that span the process was suspended for; at most, if it reaches back beyond those known. */
int64_t suspended_ns(const struct suspension *all, int64_t from_ns, int64_t until_ns);

/* When the process had run for `length_ns` since `from_ns`. */
int64_t after_running(const struct suspension *all, int64_t from_ns, int64_t length_ns);
