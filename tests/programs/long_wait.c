/* long_wait [healthy]: a lone rank waits for work on its GPU that never ends, and that is not NCCL's. */
#include "job.h"

static void work(void *is_endless) {
    if (is_endless)
        sleep_forever();
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world();
    ready();
    CHECK(cudaLaunchHostFunc(stream, work, at_fault(0) ? argv : NULL));
    WAIT(); /* it waits here */
    CHECK(ncclCommDestroy(world));
}
