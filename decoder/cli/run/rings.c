#include "decoder/cli/run/rings.h"

#include "common/clock.h"
#include "common/sweep.h"
#include "decoder/base/memory.h"

#include <errno.h>
#include <pthread.h>

#define TIMEOUT (2 * SECOND)
#define LONGEST_SWEEP (20 * SECOND)

struct file_call {
    file_task *task;
    struct file_request request;
    long result;
};

static void *run_task(void *context) {
    struct file_call *call = context;
    call->result = call->task(&call->request);
    return NULL;
}

/* Another job's folder may be on a filesystem that is gone. After that, none is tried again. */
static long run_with_timeout(file_task *task, struct file_request request) {
    static struct file_call call;
    static bool has_stalled;
    pthread_t thread;
    if (has_stalled)
        return -EAGAIN;
    call = (struct file_call){.task = task, .request = request};
    int error = pthread_create(&thread, NULL, run_task, &call);
    if (error)
        return -error;
    int64_t deadline = clock_ns(CLOCK_REALTIME) + TIMEOUT;
    has_stalled = pthread_timedjoin_np(
        thread, NULL, &(struct timespec){.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND});
    return has_stalled ? -ETIMEDOUT : call.result;
}

void rings_sweep(const struct settings *settings, const struct identity *here) {
    struct sweep sweep = {
        .here = here,
        .access = {.own_directory = settings->directory, .own = file_run_here, .other = run_with_timeout},
        .deadline_ns = clock_ns(CLOCK_MONOTONIC) + LONGEST_SWEEP};
    const char *folders[] = {settings->directory, settings->ring_directory};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (file_is_local(&(struct file_request){.path = folders[i]}) == 1)
            sweep_folder(&sweep, folders[i]);
    sweep_temporary_folders(&sweep);
}

void rings_sweep_if_due(const struct settings *settings, const struct identity *here) {
    static int64_t due_ns;
    if (clock_ns(CLOCK_MONOTONIC) < due_ns)
        return;
    int64_t cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    rings_sweep(settings, here);
    due_ns = clock_ns(CLOCK_MONOTONIC) + sweep_pause_ns(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
}
