#include "preload/observe/heartbeat.h"

#include "preload/hooks/markers.h"
#include "preload/observe/host.h"
#include "preload/observe/snapshot.h"
#include "preload/record/packer.h"
#include "preload/record/ring.h"
#include "preload/record/warning.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CLOSE_RANGE = 436, UNSHARE_DESCRIPTORS = 2 };
enum request { HURRY = 1, FINISH = 2, RETIRE = 4 };

static struct {
    _Atomic uint32_t requests, running; /* futex words */
    atomic_bool closed_file, retired;
    pthread_t thread;
} heartbeat PER_PROCESS;

static void wait_while(_Atomic uint32_t *word, uint32_t value, int64_t ns) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &(struct timespec){ns / SECOND, ns % SECOND}, NULL,
            0);
}

static void wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

bool heartbeat_pack(uint32_t pulse_flags) {
    int error = packer_run(pulse_flags);
    if (error == -ENOENT) /* the file was deleted, and the next try makes a new one */
        error = packer_run(pulse_flags);
    if (error && error != -EBUSY)
        warning_note("records may be lost: cannot write to ", settings.directory, -error);
    return !error;
}

static int64_t period_ns(void) {
    int64_t quarter = (int64_t)settings.stall_ms * MILLISECOND / 4;
    return quarter < 900 * MILLISECOND ? quarter : 900 * MILLISECOND;
}

static void *beat(void *unused __attribute__((unused))) {
    thread.ours = true;
    state_reset_thread();
    prctl(PR_SET_NAME, "ranktrace");
    /* With a table of its own, this thread neither takes descriptor numbers from the job nor loses its
     * own to the job's closefrom. Before Linux 5.9 this fails, and each file is open for an instant. */
    syscall(CLOSE_RANGE, 0, ~0U, UNSHARE_DESCRIPTORS);
    host_record_facts();
    uint32_t requests = 0;
    while (!(requests & (FINISH | RETIRE))) {
        markers_record(); /* before each pulse, which so vouches for the counters */
        bool packed = heartbeat_pack(PULSE_BEATING);
        if (packed && snapshot_if_stalled(packer_last_progress_ns()))
            heartbeat_pack(PULSE_BEATING);
        if (packed)
            heartbeat.requests &= ~HURRY;
        /* After a failure, HURRY stays set, so that a full ring does not wake us in vain. */
        uint32_t quiet = packed ? 0 : heartbeat.requests & HURRY;
        wait_while(&heartbeat.requests, quiet, period_ns());
        requests = heartbeat.requests;
    }
    markers_record();
    heartbeat.closed_file = heartbeat_pack(requests & FINISH ? PULSE_BEATING | PULSE_CLOSED : 0);
    ring_leave();
    heartbeat.running = false;
    wake(&heartbeat.running);
    return NULL;
}

void heartbeat_start(void) {
    sigset_t all, before;
    if (heartbeat.retired)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    heartbeat.running = true;
    int error = pthread_create(&heartbeat.thread, NULL, beat, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        return;
    heartbeat.running = false;
    heartbeat.thread = 0;
    warning_note("no heartbeat and no snapshots: cannot start a thread", "", error);
}

static bool request(enum request request) {
    if (!heartbeat.running)
        return false;
    if (!(heartbeat.requests & request) && !(atomic_fetch_or(&heartbeat.requests, request) & request))
        wake(&heartbeat.requests);
    return true;
}

bool heartbeat_hurry(void) {
    return request(HURRY);
}

bool heartbeat_finish(void) {
    if (!request(FINISH))
        return false;
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + SECOND;
    for (int64_t left; heartbeat.running && (left = deadline - clock_ns(CLOCK_MONOTONIC)) > 0;)
        wait_while(&heartbeat.running, true, left);
    return true;
}

bool heartbeat_closed_file(void) {
    return heartbeat.closed_file;
}

/* Joins, because the last thread to end runs the exit handlers, and ours has no descriptors. */
void heartbeat_retire(void) {
    heartbeat.retired = true;
    if (request(RETIRE))
        pthread_join(heartbeat.thread, NULL);
}
