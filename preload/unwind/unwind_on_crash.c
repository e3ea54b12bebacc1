/* Loading libunwind needs malloc and the loader, which a crashing process may have corrupted or locked.
 * So a copy of the process tries it, and may fail. */
#include "preload/unwind/unwind_on_crash.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SLEEP_NS = 2000000, MOST_SLEEPS = 2000 };

struct shared_stack {
    size_t count;
    uintptr_t pcs[];
};

static void end_child(pid_t child) {
    for (int sleeps = 0; sleeps < MOST_SLEEPS; sleeps++) {
        if (syscall(SYS_wait4, child, NULL, __WCLONE | WNOHANG, NULL))
            return;
        syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){.tv_sec = 0, .tv_nsec = SLEEP_NS},
                NULL);
    }
    syscall(SYS_kill, child, SIGKILL);
    syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
}

size_t native_unwind_on_crash(const ucontext_t *context, uintptr_t *pcs, size_t capacity,
                              void *(*find_symbol)(void *handle, const char *name)) {
    size_t count = native_unwind_context(context, pcs, capacity);
    if (native_is_open())
        return count;
    int saved_errno = errno;
    size_t bytes = sizeof(struct shared_stack) + capacity * sizeof *pcs;
    struct shared_stack *shared =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* It raises no SIGCHLD and runs no fork handler. */
    pid_t child = shared == MAP_FAILED ? -1 : (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        syscall(SYS_prlimit64, 0, RLIMIT_CORE, (uint64_t[]){0, 0}, NULL);
        for (int fd = 0; fd <= 2; fd++) /* so that it is silent, and can open a file */
            syscall(SYS_close, fd);
        if (native_open(find_symbol))
            shared->count = native_unwind_context(context, shared->pcs, capacity);
        syscall(SYS_exit_group, 0);
    }
    if (child > 0)
        end_child(child);
    if (child > 0 && shared->count > count && shared->count <= capacity) {
        count = shared->count;
        memcpy(pcs, shared->pcs, count * sizeof *pcs);
    }
    if (shared != MAP_FAILED)
        munmap(shared, bytes);
    errno = saved_errno;
    return count;
}
