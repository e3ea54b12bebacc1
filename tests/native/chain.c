#include "tests/native/chain.h"

#include <alloca.h>
#include <execinfo.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Exported, so that the compiler keeps each function and call as it is written. */
#define LINK __attribute__((visibility("default"), noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static volatile size_t variable_size = 3000;
static int *volatile nowhere;

LINK void chain_recurse(size_t depth) {
    char room[200];
    if (depth < SIZE_MAX)
        chain_recurse(depth + 1);
    KEEP(room);
}

/* The C library's leaf wrappers leave rbp alone, so the function that calls them is the one whose frame
 * pointer has to be recovered. Hence this is part of each innermost function. */
static inline __attribute__((always_inline)) void act(struct chain *chain) {
    static const struct timespec long_time = {.tv_sec = 100};
    struct pollfd readable = {.fd = chain->descriptor, .events = POLLIN};
    struct epoll_event event;
    chain->depth = backtrace(chain->frames, CHAIN_FRAMES);
    switch (chain->action) {
    case CHAIN_NANOSLEEP:
        chain->result = nanosleep(&long_time, NULL);
        break;
    case CHAIN_POLL:
        chain->result = poll(&readable, 1, 100000);
        break;
    case CHAIN_EPOLL:
        chain->result = epoll_wait(chain->descriptor, &event, 1, 100000);
        break;
    case CHAIN_READ:
        chain->result = read(chain->descriptor, &event, 1);
        break;
    case CHAIN_FUTEX:
        chain->result = syscall(SYS_futex, &chain->futex, FUTEX_WAIT_PRIVATE, 0, &long_time, NULL, 0);
        break;
    case CHAIN_WRITE_NULL:
        *nowhere = 1;
        break;
    case CHAIN_CALL_WILD:
        ((void (*)(void))chain->wild)();
        break;
    case CHAIN_ABORT:
        abort();
    case CHAIN_OVERFLOW:
        chain_recurse(0);
        break;
    default:
        break;
    }
    KEEP(chain);
}

/* __builtin_frame_address forces a frame pointer, whatever the flags. */
LINK void chain_smashing(struct chain *chain) {
    ((volatile uintptr_t *)__builtin_frame_address(0))[1] = chain->wild;
    *nowhere = 1;
}

LINK void chain_small(struct chain *chain) {
    act(chain);
}

LINK void chain_large(struct chain *chain) {
    char room[9000];
    KEEP(room);
    act(chain);
}

LINK void chain_variable(struct chain *chain) {
    char *room = alloca(variable_size);
    KEEP(room);
    act(chain);
}

LINK void chain_realigned(struct chain *chain) {
    _Alignas(256) char room[300];
    KEEP(room);
    act(chain);
}

LINK void chain_tail(struct chain *chain) {
    KEEP(chain);
    chain_small(chain);
}

LINK void chain_arguments(struct chain *chain) {
    chain->depth = backtrace(chain->frames, CHAIN_FRAMES);
    chain->result = syscall(SYS_read, chain->descriptor, &chain->wild, 1L, 0L, 0L, 0L, 7L, 8L, 9L);
    KEEP(chain);
}

/* These leave behind a whole chain of frames, which joins the live one. */
#define DETOUR(name, function)              \
    LINK void name(struct chain *scratch) { \
        char room[1000];                    \
        KEEP(room);                         \
        function(scratch);                  \
        KEEP(room);                         \
    }
DETOUR(chain_detour_large, chain_large)
DETOUR(chain_detour_variable, chain_variable)

LINK void chain_middle(struct chain *chain) {
    static struct chain scratch = {.action = CHAIN_RETURN};
    void (*volatile pointer)(struct chain *) = chain->shape == SHAPE_INDIRECT ? chain_small : chain_variable;
    if (chain->shape == SHAPE_STALE_FRAMES)
        chain_detour_large(&scratch);
    if (chain->shape == SHAPE_ALLOCA_STALE_FRAMES)
        chain_detour_variable(&scratch);

    if (chain->action == CHAIN_SMASH)
        chain_smashing(chain);
    else if (chain->shape == SHAPE_DIRECT)
        chain_small(chain);
    else if (chain->shape == SHAPE_TAIL_CALL)
        chain_tail(chain);
    else if (chain->shape == SHAPE_STACK_ARGUMENTS)
        chain_arguments(chain);
    else if (chain->shape == SHAPE_LARGE_FRAME || chain->shape == SHAPE_STALE_FRAMES)
        chain_large(chain);
    else if (chain->shape == SHAPE_ALLOCA || chain->shape == SHAPE_ALLOCA_STALE_FRAMES)
        chain_variable(chain);
    else if (chain->shape == SHAPE_REALIGNED)
        chain_realigned(chain);
    else
        pointer(chain);
    KEEP(chain);
}

LINK void chain_nest(struct chain *chain, int levels) {
    if (levels > 0)
        chain_nest(chain, levels - 1);
    else
        chain_middle(chain);
    KEEP(chain);
}

LINK void chain_run(struct chain *chain) {
    chain_nest(chain, 8);
    KEEP(chain);
}
