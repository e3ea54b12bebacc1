#include "preload/record/private_stack.h"

#include "common/raw.h"
#include "preload/record/state.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#define BIT(number) (UINT64_C(1) << ((number)-1))

enum { STACK_BYTES = 512 << 10, SET_ID_SIGNAL = 33 };

void call_on_stack(void *argument, void (*work)(void *), void *top);

void private_stack_run(void (*work)(void *), void *argument) {
    /* glibc's setuid waits until every thread has taken its signal. */
    uint64_t before = 0, held = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGTRAP) |
                                  BIT(SIGABRT) | BIT(SIGSYS) | BIT(SET_ID_SIGNAL));
    int saved_errno = errno, cancel_state;
    RAW(rt_sigprocmask, SIG_BLOCK, &held, &before, sizeof held);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool was_ours = thread.ours;
    thread.ours = true;
    long stack =
        RAW(mmap, NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
    if (stack < 0) {
        work(argument);
    } else {
        call_on_stack(argument, work, (char *)stack + STACK_BYTES);
        RAW(munmap, stack, STACK_BYTES);
    }
    thread.ours = was_ours;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    RAW(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof held);
}
