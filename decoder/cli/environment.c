#include "decoder/cli/environment.h"

#include "common/clock.h"

static bool probe(pid_t pid, struct proc_stat *stat) {
    return proc_stat(pid, 0, stat);
}

struct environment environment_now(void) {
    struct environment now = {
        .realtime_ns = clock_ns(CLOCK_REALTIME), .monotonic_ns = clock_ns(CLOCK_MONOTONIC), .probe = probe};
    proc_identify(&now.here, 0);
    return now;
}
