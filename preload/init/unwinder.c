#include "preload/init/unwinder.h"

#include "common/raw.h"
#include "preload/interpose/dlsym.h"
#include "preload/interpose/objects.h"
#include "preload/record/own_thread.h"
#include "preload/record/ring.h"
#include "preload/unwind/unwind.h"

#include <pthread.h>
#include <signal.h>

static atomic_bool loaded; /* a forked child keeps it */
static _Atomic pid_t loader;

static void record_failure(void) {
    record_fact(KIND_NOTICE, FIELDS(notice, .notice = NOTICE_NO_UNWINDER), NULL);
}

static void *load(void *unused UNUSED) {
    thread.ours = true;
    state_reset_thread();
    loader = (pid_t)RAW(gettid);
    objects_await_lock(); /* dlopen would wait for it too, but with a lock that the job needs */
    objects_hold_forks();
    loaded = native_open(real_dlsym);
    objects_release_forks();
    if (!loaded)
        record_failure();
    return NULL;
}

void unwinder_load(void) {
    sigset_t all, before;
    pthread_t id;
    if (loaded || settings.disabled & FAMILY_SNAPSHOTS)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&id, NULL, load, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        record_failure();
        return;
    }
    int64_t deadline = clock_ns(CLOCK_REALTIME) + SECOND / 4;
    if (pthread_timedjoin_np(id, NULL,
                             &(struct timespec){.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND}))
        pthread_detach(id);
    else
        own_thread_await_exit(loader);
}
