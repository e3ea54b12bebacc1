/* steps [late] [healthy]: joins all ranks and all-reduces. Its faults come from how it is started, except
 * that with "late" rank 2 never begins to join. */
#include "job.h"

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ready();
    if (given("late") && at_fault(2))
        sleep_forever();
    ncclComm_t world = join_world();
    for (int step = 0; step < 3; step++)
        ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
}
