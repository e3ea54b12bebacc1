/* A thread that runs a chain and blocks at its end. */
#ifndef RANKTRACE_TESTS_NATIVE_SLEEPER_H
#define RANKTRACE_TESTS_NATIVE_SLEEPER_H

#include "tests/native/support.h"

#include <pthread.h>

struct sleeper {
    struct chain chain;
    chain_function *run;
    pthread_t thread;
    atomic_int id;
    int pipe[2];
    uintptr_t sp, pc;
};

/* Returns once the thread is blocked, with its sp and pc. */
void sleeper_start(struct sleeper *sleeper, const char *build, enum chain_shape shape,
                   enum chain_action action);
void sleeper_wake(struct sleeper *sleeper);
/* Joins the thread, and checks that nothing but sleeper_wake ended its system call. */
void sleeper_join(struct sleeper *sleeper);

/* Whether unwinding it now gives its whole stack. */
bool sleeper_unwinds(const struct sleeper *sleeper);

#endif
