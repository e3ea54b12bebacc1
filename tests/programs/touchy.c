/* Threads in calls that a stop would cut short, and threads that keep entering one. Exits with 1 if any is
 * disturbed or a signal is lost, and with 0 once the file "go" exists. */
#include "job.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { HOUR = 3600, PIPE_BYTES = 1 << 20, SPINS = 20000 };

static _Thread_local volatile sig_atomic_t signals;

static void count_signal(__attribute__((unused)) int number) {
    signals++;
}

static void *wait_for_events(__attribute__((unused)) void *unused) {
    struct epoll_event event;
    err(1, "epoll_wait gave %d", epoll_wait(epoll_create1(EPOLL_CLOEXEC), &event, 1, -1));
}

/* Its frame hangs on the frame pointer, as a C library's may. */
static __attribute__((noinline)) void wait_in_frame(int poller) {
    struct epoll_event event;
    errx(1, "epoll_wait gave %d in %p", epoll_wait(poller, &event, 1, -1), __builtin_frame_address(0));
}

static void *wait_below_frame(__attribute__((unused)) void *unused) {
    wait_in_frame(epoll_create1(EPOLL_CLOEXEC));
    return NULL;
}

static void *receive_with_timeout(__attribute__((unused)) void *unused) {
    int ends[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){HOUR}, sizeof(struct timeval)));
    err(1, "recv gave %zd", recv(ends[0], &byte, 1, 0));
}

static void *write_too_much(__attribute__((unused)) void *unused) {
    static char bytes[PIPE_BYTES];
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    err(1, "write gave %zd", write(ends[0], bytes, sizeof bytes));
}

static void *keep_entering(__attribute__((unused)) void *unused) {
    struct epoll_event event;
    for (int poller = epoll_create1(EPOLL_CLOEXEC); epoll_wait(poller, &event, 1, 1) == 0;)
        for (volatile int spins = 0; spins < SPINS;)
            spins++;
    err(1, "a short epoll_wait");
}

int main(__attribute__((unused)) int argc, char **argv) {
    read_arguments(argv);
    signal(SIGUSR1, count_signal);
    void *(*const threads[])(void *) = {wait_for_events, wait_below_frame, receive_with_timeout,
                                        write_too_much, keep_entering};
    pthread_t thread;
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        CHECK(pthread_create(&thread, NULL, threads[i], NULL));
    ready();
    for (int sent = 1; access("go", F_OK); sent++) {
        raise(SIGUSR1);
        CHECK(signals != sent);
    }
}
