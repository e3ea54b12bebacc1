#include "preload/unwind/workspace.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WORKSPACES = 4, SLEEP_NS = 100000, MOST_SLEEPS = 1000 };

static struct workspace workspaces[WORKSPACES];
static atomic_int forks_under_way;

static bool take(struct workspace *workspace, pid_t from, pid_t self) {
    return atomic_compare_exchange_strong(&workspace->owner, &from, self);
}

static struct workspace *take_any(void) {
    pid_t self = getpid();
    for (struct workspace *each = workspaces; each < workspaces + WORKSPACES; each++)
        if (take(each, 0, self))
            return each;
    /* One that was in use at a fork has no holder here, and its caches may be half written. */
    for (struct workspace *each = workspaces; each < workspaces + WORKSPACES; each++) {
        pid_t owner = each->owner;
        if (owner != self && !each->in_libunwind && take(each, owner, self)) {
            each->modules.count = 0;
            names_forget(&each->names);
            return each;
        }
    }
    return NULL;
}

struct workspace *workspace_claim(void) {
    struct workspace *workspace = take_any();
    if (workspace) {
        workspace->sleeps_left = MOST_SLEEPS;
        memory_reset(&workspace->memory);
        modules_begin(&workspace->modules);
    }
    return workspace;
}

void workspace_release(struct workspace *workspace) {
    workspace->owner = 0;
}

/* Raw, as nanosleep is a cancellation point. */
static void sleep_briefly(void) {
    struct timespec length = {.tv_nsec = SLEEP_NS};
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &length, NULL);
}

static void before_fork(void) {
    int saved_errno = errno, sleeps_left = MOST_SLEEPS;
    pid_t self = getpid();
    forks_under_way++;
    for (struct workspace *each = workspaces; each < workspaces + WORKSPACES; each++)
        while (each->in_libunwind && each->owner == self && sleeps_left-- > 0)
            sleep_briefly();
    errno = saved_errno;
}

static void after_fork_in_parent(void) {
    forks_under_way--;
}

static void after_fork_in_child(void) {
    forks_under_way = 0;
}

bool workspace_guard_forks(void) {
    return pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

static bool inherited_a_visit(pid_t self) {
    for (struct workspace *each = workspaces; each < workspaces + WORKSPACES; each++) {
        pid_t owner = each->owner;
        if (owner != 0 && owner != self && each->in_libunwind)
            return true;
    }
    return false;
}

bool workspace_enter(struct workspace *workspace) {
    if (inherited_a_visit(workspace->owner))
        return false;
    for (;;) {
        while (forks_under_way > 0 && workspace->sleeps_left > 0) {
            workspace->sleeps_left--;
            sleep_briefly();
        }
        /* Each side announces itself before it looks for the other, so one of them gives way. */
        workspace->in_libunwind = true;
        if (forks_under_way <= 0 || workspace->sleeps_left == 0)
            return true;
        workspace->in_libunwind = false;
    }
}

void workspace_leave(struct workspace *workspace) {
    workspace->in_libunwind = false;
}
