/* What the kernel's count of OOM kills did around a SIGKILL. */
#pragma once

#include "decoder/rules/failure/failure.h"

struct oom_counts {
    const struct fact *before, *after; /* `after` is NULL if there are no two readings of one counter */
    bool rose;
};

/* `pid` is that of the process, or of its child. */
struct oom_counts oom_counts_around(const struct failure_set *set, const struct process *process,
                                    int64_t pid);

/* If the count rose, this extends the summary, and gives the cause and the advice. */
void describe_oom(struct description *out, const struct oom_counts *counts);
