/* swept [idle] WAY...: ranks that wait to be ended. Rank 1 never reaches the others' all-reduce, or with
 * "idle" all have finished their work. The last words say how each rank in turn will end:
 *   main, thread   at SIGTERM, with status 1, on its main thread or on another
 *   clean          at SIGTERM, with status 0
 *   linger         not at SIGTERM, which only has it write the file asked.RANK
 *   quiet, leave   at SIGUSR2, which goes unrecorded: on another thread, with status 1 or 0
 *   follow         with status 0, when its connection to rank 0 has ended
 *   anything else  by a signal's default action */
#include "links.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static const char *way;
static char asked[32];

static bool ends(const char *how) {
    return !strcmp(way, how);
}

static void *exit_when_told(void *signals) {
    sigwait(signals, &(int){0});
    _exit(!ends("leave"));
}

static void on_request(int number __attribute__((unused))) {
    if (ends("thread"))
        kill(getpid(), SIGUSR2);
    else if (ends("linger"))
        close(creat(asked, 0600));
    else
        _exit(!ends("clean"));
}

int main(int argc, char **argv) {
    static sigset_t told;
    pthread_t thread;
    sigaddset(&told, SIGUSR2);
    CHECK(pthread_sigmask(SIG_BLOCK, &told, NULL));
    start_rank(argv);
    CHECK(argc <= size);
    way = argv[argc - size + rank];
    snprintf(asked, sizeof asked, "asked.%d", rank);
    if (ends("main") || ends("thread") || ends("clean") || ends("linger"))
        signal(SIGTERM, on_request);
    CHECK(pthread_create(&thread, NULL, exit_when_told, &told));
    ncclComm_t world = join_world();
    int links[8] = {0};
    if (given("follow"))
        link_to(0, links);
    bool waits = !given("idle") && rank != 1;
    if (given("idle"))
        CHECK(ncclCommDestroy(world));
    if (waits)
        ALL_REDUCE(world);
    ready();
    if (waits)
        WAIT();
    if (ends("follow"))
        return recv(links[0], &(char){0}, 1, 0) > 0;
    sleep_forever();
}
