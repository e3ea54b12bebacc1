#include "preload/record/timed_io.h"

#include "common/clock.h"
#include "common/procfs.h"
#include "common/raw.h"
#include "preload/record/own_thread.h"
#include "preload/record/state.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#define TIMEOUT (2 * SECOND)

enum { STACK_BYTES = 64 << 10 };

struct timed_io {
    _Alignas(64) char stack[STACK_BYTES];
    _Alignas(64) char thread_block[256]; /* where a stack protector looks for its canary */
    file_task *task;
    struct file_request request;
    long result;
    pid_t pid;
    _Atomic pid_t tid; /* the kernel clears it when the thread ends */
};

/* Never unmapped, as its thread may wake at any time. */
static struct timed_io *_Atomic abandoned;

static __thread bool runs_inline __attribute__((tls_model("initial-exec")));
static struct {
    _Atomic pid_t tid;
    _Atomic int64_t since_ns; /* 0 between tasks */
} inline_thread PER_PROCESS;

static int run_task(void *argument) {
    struct timed_io *io = argument;
    own_thread_drop_descriptors();
    io->result = io->task(&io->request);
    return 0;
}

/* Not pthread_create, which a signal handler must not call. Returns the thread's id, or -1. */
static pid_t start(struct timed_io *io) {
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    uint64_t all = UINT64_MAX, before = 0;
    int saved_errno = errno;
    RAW(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    pid_t tid = __clone(run_task, io->stack + STACK_BYTES, flags, io, &io->tid, io->thread_block, &io->tid);
    RAW(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof all);
    errno = saved_errno;
    return tid;
}

/* A thread that only lacks a CPU, or was stopped with the process, is not stalled. */
static bool is_runnable(pid_t tid) {
    struct proc_stat stat;
    return proc_stat((pid_t)RAW(getpid), tid, &stat) && stat.state == 'R';
}

static bool await(struct timed_io *io, pid_t tid) {
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + TIMEOUT;
    struct timespec step = {.tv_sec = 0, .tv_nsec = 100 * MILLISECOND};
    while (io->tid) {
        bool late = clock_ns(CLOCK_MONOTONIC) > deadline && !is_runnable(tid);
        RAW(futex, &io->tid, FUTEX_WAIT, tid, &step);
        if (late && !is_runnable(tid) && io->tid)
            return false;
    }
    own_thread_await_exit(tid);
    return true;
}

static long run(file_task *task, struct file_request request, struct timed_io *_Atomic *if_abandoned) {
    long memory = RAW(mmap, NULL, sizeof(struct timed_io), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    if (memory < 0)
        return memory;
    struct timed_io *io = (struct timed_io *)memory;
    io->task = task;
    io->request = request;
    io->pid = (pid_t)RAW(getpid);
    pid_t tid = start(io);
    if (tid > 0 && !await(io, tid)) {
        if (if_abandoned)
            *if_abandoned = io;
        return -ETIMEDOUT;
    }
    long result = tid > 0 ? io->result : task(&request); /* no thread is to be had */
    RAW(munmap, io, sizeof *io);
    return result;
}

long timed_io_run(file_task *task, struct file_request request) {
    return run(task, request, NULL);
}

bool timed_io_is_stuck(void) {
    const struct timed_io *io = abandoned;
    return io && io->tid && io->pid == RAW(getpid);
}

long timed_io_in_folder(file_task *task, struct file_request request) {
    if (timed_io_is_stuck())
        return -ETIMEDOUT;
    if (!runs_inline)
        return run(task, request, &abandoned);
    inline_thread.since_ns = clock_ns(CLOCK_MONOTONIC);
    long result = task(&request);
    inline_thread.since_ns = 0;
    return result;
}

void timed_io_run_inline(void) {
    runs_inline = true;
    inline_thread.tid = (pid_t)RAW(gettid);
}

bool timed_io_inline_is_stalled(int64_t ns) {
    int64_t since = inline_thread.since_ns;
    return since && clock_ns(CLOCK_MONOTONIC) - since > ns && !is_runnable(inline_thread.tid);
}
