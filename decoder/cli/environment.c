#include "decoder/cli/environment.h"

#include "common/clock.h"

static bool probe(pid_t pid, struct proc_stat *stat) {
    return proc_stat(pid, 0, stat);
}

struct diagnosis *diagnose_here(struct inputs inputs) {
    struct environment now = {.realtime_ns = clock_ns(CLOCK_REALTIME),
                              .monotonic_ns = clock_ns(CLOCK_MONOTONIC),
                              .reads_binaries = true,
                              .probe = probe};
    proc_identify(&now.here, 0);
    return diagnose(&inputs, &now);
}
