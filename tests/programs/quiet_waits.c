/* A rank whose threads block in the calls that a signal or a debugger would cut short. It fails if one of
 * them returns before the file "finish" appears. */
#include "job.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>

static const char *const calls[] = {"nanosleep", "poll", "epoll_wait", "sem_wait", "sigtimedwait"};

static void *block(void *call) {
    struct timespec hour = {3600, 0};
    sem_t never;
    sigset_t nothing;
    CHECK(sem_init(&never, 0, 0) || sigemptyset(&nothing));
    if (!strcmp(call, "nanosleep"))
        nanosleep(&hour, NULL);
    else if (!strcmp(call, "poll"))
        poll(NULL, 0, -1);
    else if (!strcmp(call, "epoll_wait"))
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    else if (!strcmp(call, "sem_wait"))
        sem_wait(&never);
    else
        sigtimedwait(&nothing, NULL, &hour);
    err(1, "%s was interrupted", (char *)call);
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world();
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, block, (void *)calls[i]) || pthread_setname_np(thread, calls[i]));
    }
    ready();
    await_file("finish", NULL, 0);
    CHECK(ncclCommDestroy(world));
}
