/* sticky: rank 1 waits until its GPU reports an error, and lives on in silence. The others all-reduce. */
#include "job.h"

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join("world", size, rank);
    ALL_REDUCE(world);
    if (rank == 1) {
        while (cudaDeviceSynchronize() == cudaSuccess)
            usleep(1000);
        sleep_forever();
    }
    ALL_REDUCE(world);
    WAIT();
}
