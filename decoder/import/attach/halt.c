#include "decoder/import/attach/halt.h"

#include "common/clock.h"
#include "decoder/import/attach/target.h"

#ifdef __x86_64__
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (2 * SECOND)
enum { RESTART_UNLESS_HANDLED = 514 }; /* the kernel's ERESTARTNOHAND */

struct halt {
    pid_t tid;
    void (*visit)(void *context, const uint64_t *registers);
    void *context;
    int error;
};

static bool is_among(long number, const long *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

bool halt_goes_unnoticed(long system_call) {
    static const long calls[] = {SYS_futex,      SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall,
                                 SYS_pause,      SYS_poll,      SYS_ppoll,           SYS_select,
                                 SYS_pselect6,   SYS_wait4,     SYS_waitid,          SYS_flock,
                                 SYS_sched_yield};
    return is_among(system_call, calls, COUNT(calls));
}

/* A running thread may have entered one of these just before the stop. They did nothing, and the kernel
 * would not repeat them by itself. */
static bool was_cut_off(const struct user_regs_struct *registers) {
    static const long calls[] = {SYS_epoll_wait, SYS_epoll_pwait,  SYS_rt_sigtimedwait, SYS_semop,
                                 SYS_semtimedop, SYS_io_getevents, SYS_accept,          SYS_accept4,
                                 SYS_read,       SYS_readv,        SYS_recvfrom,        SYS_recvmsg,
                                 SYS_write,      SYS_writev,       SYS_sendto,          SYS_sendmsg};
    return (long)registers->rax == -EINTR && is_among((long)registers->orig_rax, calls, COUNT(calls));
}

/* WNOWAIT leaves a signal that stopped it pending, so that our death cannot swallow it. */
static int await_stop(pid_t tid, siginfo_t *stop) {
    for (int64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE; clock_ns(CLOCK_MONOTONIC) < deadline;) {
        stop->si_pid = 0;
        if (waitid(P_PID, tid, stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL))
            return errno;
        if (stop->si_pid)
            return stop->si_code == CLD_TRAPPED ? 0 : ESRCH;
        usleep(20);
    }
    return ETIMEDOUT;
}

static int inspect(const struct halt *halt, bool is_our_stop) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, halt->tid, NULL, &r))
        return errno;
    if (is_our_stop && was_cut_off(&r)) {
        struct user_regs_struct again = r;
        again.rax = -RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, halt->tid, NULL, &again);
    }
    halt->visit(halt->context,
                (uint64_t[REGISTER_COUNT]){r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                                           r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip});
    return 0;
}

/* A thread that does not stop in time cannot be detached from. The end of the tracing thread frees it. */
static void *trace(void *context) {
    struct halt *halt = context;
    siginfo_t stop = {0};
    bool is_seized =
        !ptrace(PTRACE_SEIZE, halt->tid, NULL, NULL) && !ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
    halt->error = is_seized ? await_stop(halt->tid, &stop) : errno;
    if (halt->error)
        return NULL;
    bool is_event = stop.si_status >> 8 == PTRACE_EVENT_STOP;
    halt->error = inspect(halt, is_event && (stop.si_status & 0xff) == SIGTRAP);
    ptrace(PTRACE_DETACH, halt->tid, NULL, (uintptr_t)(is_event ? 0 : stop.si_status));
    return NULL;
}

int halt_thread(pid_t tid, void (*visit)(void *context, const uint64_t *registers), void *context) {
    struct halt halt = {.tid = tid, .visit = visit, .context = context};
    sigset_t suspensions, before;
    sigemptyset(&suspensions);
    sigaddset(&suspensions, SIGTSTP); /* Ctrl-Z would suspend the job's thread along with us */
    pthread_sigmask(SIG_BLOCK, &suspensions, &before);
    pthread_t tracer;
    int error = pthread_create(&tracer, NULL, trace, &halt) ?: pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ?: halt.error;
}
#else
/* On aarch64 a call that the stop cut off cannot be repeated, as its first argument is lost. */
bool halt_goes_unnoticed(UNUSED long system_call) {
    return false;
}

int halt_thread(UNUSED pid_t tid, UNUSED void (*visit)(void *context, const uint64_t *registers),
                UNUSED void *context) {
    return ENOSYS;
}
#endif
