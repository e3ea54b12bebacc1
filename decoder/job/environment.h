/* All that a diagnosis knows beyond the traces. It is sampled once, before they are read. */
#pragma once

#include "common/procfs.h"

/* With all zeros, no process is taken to be running. */
struct environment {
    int64_t realtime_ns, monotonic_ns;
    bool reads_binaries;                              /* for the source lines of native frames */
    struct identity here;                             /* says whose pids `probe` can look up */
    bool (*probe)(pid_t pid, struct proc_stat *stat); /* false if there is no such process; may be NULL */
};
