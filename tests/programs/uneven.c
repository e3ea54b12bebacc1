/* uneven [chain|unsynchronised|rarely|busy] [healthy]: each step loads a batch and all-reduces, and rank 2
 * takes 20 ms longer to load.
 *   chain           rank 2 holds up rank 3 in a pair first, so that both are late to the all-reduce
 *   unsynchronised  no rank waits before the end
 *   rarely          rank 2 is slow in two steps only, for 200 ms
 *   busy            loading is computing, not sleeping */
#include "job.h"

#include <time.h>

enum { CULPRIT = 2, LOAD_US = 4000, DELAY_US = 20000, SETTLE_US = 1000 };

static long cpu_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spend(long us) {
    if (!given("busy"))
        usleep(us);
    for (long end = cpu_us() + us; given("busy") && cpu_us() < end;)
        continue;
}

static void load_batch(int step) {
    static char batch[COUNT];
    long delay_us = !given("rarely") ? DELAY_US : step == 5 || step == 15 ? 10 * DELAY_US : 0;
    spend(LOAD_US + (at_fault(CULPRIT) ? delay_us : 0));
    CHECK(cudaMemcpyAsync(buffer, batch, sizeof batch, cudaMemcpyDefault, stream)); /* loaded */
    spend(SETTLE_US);
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world(),
               pair = given("chain") ? join(rank < 2 ? "low" : "high", 2, rank % 2) : NULL;
    ready();
    for (int step = 0; step < variable("STEPS", 40); step++) {
        load_batch(step);
        if (pair) {
            ALL_REDUCE(pair);
            WAIT();
        }
        ALL_REDUCE(world); /* each step */
        if (!given("unsynchronised"))
            WAIT(); /* end of the step */
    }
    WAIT();
    CHECK((pair && ncclCommDestroy(pair)) || ncclCommDestroy(world));
}
