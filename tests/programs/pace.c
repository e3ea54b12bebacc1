/* pace [hangs]: takes short steps, in which rank 1 is the slowest, until the file "go" exists.
 * With "hangs" the rank CULPRIT then goes to sleep; else all end. */
#include "job.h"

enum { STEP_US = 100000 };

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world();
    ready();
    /* The all-reduces on both sides of the look at the file keep the ranks' answers the same. */
    for (bool is_last = false; !is_last;) {
        if (rank == 1)
            usleep(STEP_US);
        if (rank == 1 && access("go", F_OK) == 0)
            CHECK(rename("go", "last"));
        ALL_REDUCE(world);
        WAIT();
        is_last = access("last", F_OK) == 0;
        ALL_REDUCE(world);
        WAIT();
    }
    if (given("hangs") && rank == variable("CULPRIT", 0))
        sleep_forever();
    ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
}
