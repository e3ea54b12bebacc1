#include "decoder/base/parallel.h"

#include "decoder/base/callbacks.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum { BATCH = 8, FEWEST_PER_WORKER = 32, DESCRIPTORS_PER_WORKER = 8 };
enum { WORKERS_PER_CORE = 3 }; /* some wait for a disk */

struct work {
    const char *what;
    size_t count;
    parallel_task *task;
    void *context;
    _Atomic size_t next;
};

struct worker {
    struct work *work;
    int number;
    pthread_t thread;
};

static void *take_tasks(void *context) {
    const struct worker *worker = context;
    struct work *work = worker->work;
    memory_use_account(worker->number);
    for (size_t first; (first = atomic_fetch_add(&work->next, BATCH)) < work->count;)
        for (size_t index = first; index < first + BATCH && index < work->count; index++) {
            if (worker->number == 0)
                progress(work->what, index, work->count);
            work->task(work->context, worker->number, index);
        }
    return NULL;
}

static int count_workers(size_t tasks) {
    cpu_set_t cores;
    struct rlimit files;
    int64_t most = min64(MAX_WORKERS, (int64_t)(tasks / FEWEST_PER_WORKER));
    if (most > 1 && !sched_getaffinity(0, sizeof cores, &cores))
        most = min64(most, (int64_t)WORKERS_PER_CORE * CPU_COUNT(&cores));
    if (most > 1 && !getrlimit(RLIMIT_NOFILE, &files) &&
        files.rlim_cur / DESCRIPTORS_PER_WORKER < (rlim_t)most)
        most = (int64_t)(files.rlim_cur / DESCRIPTORS_PER_WORKER);
    return (int)most;
}

void parallel_each(const char *what, size_t count, parallel_task *task, void *context) {
    struct work work = {.what = what, .count = count, .task = task, .context = context};
    struct worker workers[MAX_WORKERS] = {{.work = &work}};
    int wanted = count_workers(count), started = 1;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    memory_share(wanted > 1);
    for (; started < wanted; started++) {
        workers[started] = (struct worker){.work = &work, .number = started};
        if (pthread_create(&workers[started].thread, NULL, take_tasks, &workers[started]))
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    take_tasks(&workers[0]);
    while (--started)
        pthread_join(workers[started].thread, NULL);
    memory_share(false);
    progress(what, count, count);
}
