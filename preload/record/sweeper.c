#include "preload/record/sweeper.h"

#include "common/sweep.h"
#include "preload/record/ring.h"
#include "preload/record/ring_file.h"
#include "preload/record/timed_io.h"

#define TIMEOUT (SECOND / 4)

static struct {
    atomic_bool is_busy; /* stays set once a folder has stalled */
    int64_t due_ns;
} sweeper PER_PROCESS;

static void run(pid_t pid, bool everywhere) {
    if (timed_io_is_stuck() || atomic_exchange(&sweeper.is_busy, true))
        return;
    struct identity here = ring.header->identity;
    struct sweep sweep = {
        .here = &here,
        .access = {.own_directory = settings.directory, .own = timed_io_in_folder, .other = timed_io_run},
        .only_pid = pid,
        .deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT};
    if (ring_file_usual_folder())
        sweep_folder(&sweep, ring_file_usual_folder());
    if (ring_file_temporary_folder() && !everywhere)
        sweep_folder(&sweep, ring_file_temporary_folder());
    if (everywhere)
        sweep_temporary_folders(&sweep);
    sweeper.is_busy = sweep.has_stalled;
}

void sweeper_run(pid_t pid) {
    run(pid, false);
}

void sweeper_run_if_due(void) {
    if (clock_ns(CLOCK_MONOTONIC) < sweeper.due_ns)
        return;
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    run(0, !sweeper.due_ns);
    sweeper.due_ns =
        clock_ns(CLOCK_MONOTONIC) + sweep_pause_ns(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
}
