/* one_process grouped|threads [healthy]: one process holds three ranks. With "grouped" one thread drives them
 * all, and gives rank 2 a wrong count. With "threads" each has a thread, and rank 2's falls asleep. */
#include "job.h"

#include <pthread.h>

enum { RANKS = 3, CULPRIT = 2 };

static void *drive_rank(void *number) {
    rank = *(int *)number;
    use_device(rank);
    ncclComm_t world = join_world();
    ready();
    if (at_fault(CULPRIT))
        sleep_forever();
    ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
    return NULL;
}

static void with_threads(void) {
    pthread_t threads[RANKS];
    static int numbers[RANKS] = {0, 1, 2};
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_create(&threads[i], NULL, drive_rank, &numbers[i]));
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_join(threads[i], NULL));
}

static void grouped(void) {
    ncclComm_t comms[RANKS];
    cudaStream_t streams[RANKS];
    void *buffers[RANKS];
    CHECK(ncclCommInitAll(comms, RANKS, NULL));
    for (rank = 0; rank < RANKS; rank++) {
        use_device(rank);
        streams[rank] = stream;
        buffers[rank] = buffer;
        ready();
    }
    for (int step = 0; step <= WARM_STEPS; step++) {
        CHECK(ncclGroupStart());
        for (rank = 0; rank < RANKS; rank++) {
            int count = COUNT + (step == WARM_STEPS && at_fault(CULPRIT));
            CHECK(ncclAllReduce(buffers[rank], buffers[rank], count, ncclFloat, ncclSum, comms[rank],
                                streams[rank]));
        }
        CHECK(ncclGroupEnd());
        for (int i = 0; i < RANKS; i++)
            CHECK(cudaStreamSynchronize(streams[i]));
    }
    for (int i = 0; i < RANKS; i++)
        CHECK(ncclCommDestroy(comms[i]));
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    read_arguments(argv);
    size = RANKS;
    if (given("threads"))
        with_threads();
    else
        grouped();
}
