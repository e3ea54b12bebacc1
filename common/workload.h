/* Tells a process that gets work done from one that sleeps, polls or spins, by the kernel's counters.
 *
 * CPU time is no sign, since a spin has plenty. Work moves data in bulk, or touches new memory. */
#pragma once

#include "common/records.h"

#include <sys/types.h>

struct workload {
    int64_t ns; /* 0 if it was never read */
    struct counters {
        int64_t read_bytes, reads, written_bytes, writes, faults;
    } main_thread, tree; /* the second: all threads and descendants, less the library's threads */
};

/* Reads the counters anew, and says what the process has done since *workload was last read. */
enum busy workload_renew(struct workload *workload, pid_t pid);

/* How often to do that. */
int64_t workload_period_ns(int64_t stall_ns);
