/* sticky: rank 1 waits until its GPU reports an error, and lives on in silence. The others all-reduce. */
#include "job.h"

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world();
    if (rank != 1) /* so that its kernel ends only after its call has returned */
        await_file("ready.1", NULL, 0);
    ALL_REDUCE(world);
    if (rank == 1) {
        ready();
        while (cudaDeviceSynchronize() == cudaSuccess)
            usleep(1000);
        sleep_forever();
    }
    ALL_REDUCE(world);
    WAIT();
}
