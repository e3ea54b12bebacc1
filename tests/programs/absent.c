/* absent asleep|computing|chain [ahead] [dawdles] [tardy] [watched] [healthy]:
 * rank 2 never reaches an all-reduce.
 * With "ahead" the others enqueue many more before they wait, which fills a bounded queue.
 * With "dawdles" it comes to the one before only when the file "go" exists.
 * With "tardy" rank 1 comes to it only when that file exists.
 * With "watched" each rank has a thread that never chose a device, and so synchronises device 0. */
#include "job.h"

#include <pthread.h>

enum { CULPRIT = 2, AHEAD = 12 };

static void go_missing(void) {
    if (given("computing"))
        for (volatile unsigned long turns = 0;;)
            turns++;
    sleep_forever();
}

static void *watch(void *unused) {
    while (cudaDeviceSynchronize() == cudaSuccess && cudaStreamQuery(NULL) == cudaSuccess)
        usleep(100000);
    return unused;
}

static void train(ncclComm_t world) {
    pthread_t watcher;
    if (given("watched"))
        CHECK(pthread_create(&watcher, NULL, watch, NULL));
    ready();
    if (given("dawdles")) {
        if (rank == CULPRIT)
            await_file("go", NULL, 0);
        ALL_REDUCE(world);
        WAIT();
    }
    if (given("tardy") && rank == 1)
        await_file("go", NULL, 0);
    if (at_fault(CULPRIT))
        go_missing();
    for (int step = 0; step < (given("ahead") ? AHEAD : 1); step++)
        ALL_REDUCE(world); /* the others wait here */
    WAIT();
}

/* Rank 2 holds up rank 1 in one communicator, and rank 1 holds up rank 0 in another. */
static void chain(void) {
    ncclComm_t pairs[2] = {rank >= 1 ? join("upper", 2, 2 - rank) : NULL,
                           rank <= 1 ? join("lower", 2, 1 - rank) : NULL};
    for (int i = 0; i < 2; i++)
        if (pairs[i])
            warm_up(pairs[i]);
    ready();
    if (at_fault(CULPRIT))
        sleep_forever();
    for (int i = 0; i < 2; i++) {
        if (!pairs[i])
            continue;
        ALL_REDUCE(pairs[i]);
        WAIT();
        CHECK(ncclCommDestroy(pairs[i]));
    }
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    if (given("chain"))
        chain();
    else
        train(world);
    CHECK(ncclCommDestroy(world));
}
