#include "preload/observe/busy.h"

#include "common/procfs.h"
#include "common/workload.h"
#include "preload/record/packer.h"
#include "preload/record/ring.h"

#include <unistd.h>

static struct workload workload PER_PROCESS;

void busy_check(void) {
    int64_t now = clock_ns(CLOCK_MONOTONIC),
            period_ns = workload_period_ns((int64_t)settings.stall_ms * MILLISECOND);
    if (now - packer_last_progress_ns() < period_ns) {
        workload.ns = 0;
        return;
    }
    if (now - workload.ns < period_ns * 3 / 4) /* rounds may come just short of a period apart */
        return;
    bool used_gpu = workload.ns && packer_last_gpu_work_ns() > workload.ns - period_ns;
    enum busy how = workload_renew(&workload, proc_own_pid());
    if (how || used_gpu)
        record_fact(KIND_BUSY, FIELDS(busy, .pid = getpid(), .activity = how ?: BUSY_ON_GPU), NULL);
}
