#include "tests/native/sleeper.h"

#include "preload/unwind/unwind.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *sleep_in_chain(void *argument) {
    struct sleeper *sleeper = argument;
    sleeper->id = syscall(SYS_gettid);
    sleeper->run(&sleeper->chain);
    return NULL;
}

/* The file ends in sp and pc, or says "running". */
static bool read_position(struct sleeper *sleeper) {
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", sleeper->id);
    FILE *file = fopen(path, "r");
    if (!file)
        abort();
    char *last = fgets(text, sizeof text, file) ? strrchr(text, ' ') : NULL;
    fclose(file);
    if (!last || text[0] == '-')
        return false;
    *last = '\0';
    sleeper->pc = strtoull(last + 1, NULL, 16);
    sleeper->sp = strtoull(strrchr(text, ' '), NULL, 16);
    return true;
}

void sleeper_start(struct sleeper *sleeper, const char *build, enum chain_shape shape,
                   enum chain_action action) {
    *sleeper = (struct sleeper){.chain = {.shape = shape, .action = action}, .run = load_chain(build)};
    assert_int_equal(pipe(sleeper->pipe), 0);
    sleeper->chain.descriptor = action == CHAIN_EPOLL ? epoll_create1(0) : dup(sleeper->pipe[0]);
    if (action == CHAIN_EPOLL) {
        struct epoll_event event = {.events = EPOLLIN};
        assert_int_equal(epoll_ctl(sleeper->chain.descriptor, EPOLL_CTL_ADD, sleeper->pipe[0], &event), 0);
    }
    assert_int_equal(pthread_create(&sleeper->thread, NULL, sleep_in_chain, sleeper), 0);
    while (sleeper->chain.depth == 0 || !read_position(sleeper))
        usleep(100);
}

static void ignore(int signal_number) {
    (void)signal_number;
}

void sleeper_wake(struct sleeper *sleeper) {
    if (sleeper->chain.action == CHAIN_NANOSLEEP) {
        assert_true(read_position(sleeper));
        signal(SIGUSR1, ignore);
        pthread_kill(sleeper->thread, SIGUSR1);
    }
    sleeper->chain.futex = 1;
    syscall(SYS_futex, &sleeper->chain.futex, FUTEX_WAKE_PRIVATE, 1);
    assert_int_equal(write(sleeper->pipe[1], "x", 1), 1);
}

void sleeper_join(struct sleeper *sleeper) {
    assert_int_equal(pthread_join(sleeper->thread, NULL), 0);
    if (sleeper->chain.action != CHAIN_NANOSLEEP)
        assert_int_equal(sleeper->chain.result, sleeper->chain.action == CHAIN_FUTEX ? 0 : 1);
    close(sleeper->chain.descriptor);
    close(sleeper->pipe[0]);
    close(sleeper->pipe[1]);
}

bool sleeper_unwinds(const struct sleeper *sleeper) {
    uintptr_t pcs[CHAIN_FRAMES];
    size_t count = native_unwind_sleeper(sleeper->sp, sleeper->pc, pcs, CHAIN_FRAMES);
    return pcs[0] == sleeper->pc && matches_chain(&sleeper->chain, pcs, count);
}
