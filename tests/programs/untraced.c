/* untraced late|slow|elsewhere|unequal: jobs for `ranktrace attach`, in which rank 2 is the odd one.
 * late: it stays away until the file "go" exists. slow: healthy and endless, with a rank that lags each step.
 * elsewhere: it waits in another call at another line. unequal: in another call at the same line. */
#include "job.h"

enum { ODD_RANK = 2, LAG_US = 20000 };

static void step(ncclComm_t world) {
    int count = given("unequal") && rank == ODD_RANK ? COUNT / 2 : COUNT;
    CHECK(ncclAllReduce(buffer, buffer, count, ncclFloat, ncclSum, world, stream));
    WAIT(); /* the others wait here */
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    ready();
    while (given("slow")) {
        usleep(rank == ODD_RANK ? LAG_US : 0);
        step(world);
    }
    if (given("late") && rank == ODD_RANK)
        await_file("go", NULL, 0);
    if (given("elsewhere") && rank == ODD_RANK) {
        CHECK(ncclAllReduce(buffer, buffer, 1, ncclFloat, ncclSum, world, stream));
        WAIT(); /* the odd rank waits here */
    }
    step(world);
    CHECK(ncclCommDestroy(world));
}
