/* Call chains of many shapes that end in a chosen action. chain.c is built with several sets of flags. */
#ifndef RANKTRACE_TESTS_NATIVE_CHAIN_H
#define RANKTRACE_TESTS_NATIVE_CHAIN_H

#include <stdatomic.h>
#include <stdint.h>

enum { CHAIN_FRAMES = 64 };

enum chain_action {
    CHAIN_RETURN,
    CHAIN_NANOSLEEP, /* until a signal */
    CHAIN_POLL,      /* these three until the descriptor is readable */
    CHAIN_EPOLL,
    CHAIN_READ,
    CHAIN_FUTEX, /* until `futex` is not 0 */
    CHAIN_WRITE_NULL,
    CHAIN_CALL_WILD, /* calls `wild` */
    CHAIN_ABORT,
    CHAIN_SMASH, /* overwrites its return address with `wild`, then faults */
    CHAIN_OVERFLOW,
};

enum chain_shape {
    SHAPE_DIRECT,
    SHAPE_INDIRECT,
    SHAPE_TAIL_CALL,
    SHAPE_STACK_ARGUMENTS,
    SHAPE_LARGE_FRAME,
    SHAPE_STALE_FRAMES, /* the innermost frame's buffer holds an earlier, deeper call of the same function */
    SHAPE_ALLOCA,
    SHAPE_ALLOCA_STALE_FRAMES,
    SHAPE_REALIGNED,
    SHAPE_ALLOCA_INDIRECT, /* which leaves no proof of where the frame ends */
};

struct chain {
    enum chain_shape shape;
    enum chain_action action;
    int descriptor;
    atomic_int futex;
    uintptr_t wild;
    /* Filled in before the action. frames[0] lies in the function that acts; the rest are its callers. */
    void *frames[CHAIN_FRAMES];
    atomic_int depth;
    long result; /* of the system call */
};

void chain_run(struct chain *chain);

#endif
