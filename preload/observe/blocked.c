#include "preload/observe/blocked.h"

#include "preload/observe/snapshot.h"
#include "preload/record/ring.h"

#include <time.h>
#include <unistd.h>

#define LONGEST_DELAY (10 * SECOND)

static struct {
    atomic_bool is_watched;
    bool is_recorded;
    int64_t cpu_ns, since_ns; /* its CPU time, and when that was first read */
    struct blocked_fields fields;
} main_thread PER_PROCESS;

void blocked_watch(void) {
    main_thread.is_watched = !(settings.disabled & FAMILY_SNAPSHOTS);
}

/* The kernel's number for a thread's CPU clock. The C library gives it only for a pthread_t. */
static clockid_t cpu_clock_of(pid_t tid) {
    enum { PER_THREAD_SCHEDULER_CLOCK = 6 };
    return (clockid_t)(~(unsigned)tid << 3 | PER_THREAD_SCHEDULER_CLOCK);
}

static void record(int64_t now, bool has_ended) {
    main_thread.fields.blocked_ms = (now - main_thread.since_ns) / MILLISECOND;
    main_thread.fields.has_ended = has_ended;
    main_thread.is_recorded = !has_ended;
    record_fact(KIND_MAIN_BLOCKED, &main_thread.fields, sizeof main_thread.fields, NULL);
}

void blocked_check(void) {
    struct timespec cpu;
    if (!main_thread.is_watched || clock_gettime(cpu_clock_of(getpid()), &cpu))
        return;
    int64_t now = clock_ns(CLOCK_MONOTONIC), cpu_ns = cpu.tv_sec * SECOND + cpu.tv_nsec;
    if (cpu_ns != main_thread.cpu_ns) {
        if (main_thread.is_recorded)
            record(now, true);
        main_thread.cpu_ns = cpu_ns;
        main_thread.since_ns = now;
        return;
    }
    int64_t blocked_ns = now - main_thread.since_ns, stall_ns = (int64_t)settings.stall_ms * MILLISECOND;
    if (!main_thread.is_recorded && (blocked_ns >= LONGEST_DELAY || blocked_ns >= stall_ns / 8)) {
        snapshot_main_thread(&main_thread.fields.python_site, &main_thread.fields.native_site);
        record(now, false);
    }
}
