/* A four-rank NCCL job with a planted hang: in step 20, rank 2 waits for a batch that never comes.
 * scripts/demo builds and runs it. With --count-gpus it only prints how many GPUs it could use. */
#include <cuda_runtime_api.h>
#include <err.h>
#include <nccl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 4, STEPS = 100, GRADIENTS = 1 << 16, STUCK_RANK = 2, STUCK_STEP = 20 };

#define CHECK(call)                      \
    do {                                 \
        if (call)                        \
            errx(1, "%s failed", #call); \
    } while (0)

static void load_batch(int rank, int step) {
    if (rank == STUCK_RANK && step == STUCK_STEP)
        pause();
}

static void train(int rank, ncclUniqueId id) {
    ncclComm_t comm;
    cudaStream_t stream;
    void *gradients;
    CHECK(cudaSetDevice(rank));
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMalloc(&gradients, GRADIENTS * sizeof(float)));
    CHECK(ncclCommInitRank(&comm, RANKS, id, rank));
    for (int step = 1; step <= STEPS; step++) {
        load_batch(rank, step);
        CHECK(ncclAllReduce(gradients, gradients, GRADIENTS, ncclFloat, ncclSum, comm, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
    CHECK(ncclCommDestroy(comm));
}

/* Rank 0 makes the id, and writes it to the pipe once for each rank. */
static ncclUniqueId share_id(int rank, const int pipe_ends[2]) {
    ncclUniqueId id;
    if (rank == 0) {
        CHECK(ncclGetUniqueId(&id));
        for (int i = 0; i < RANKS; i++)
            CHECK(write(pipe_ends[1], &id, sizeof id) != sizeof id);
    }
    CHECK(read(pipe_ends[0], &id, sizeof id) != sizeof id);
    return id;
}

int main(int argc, char **argv) {
    int gpus, pipe_ends[2];
    if (argc > 1 && !strcmp(argv[1], "--count-gpus")) {
        printf("%d\n", cudaGetDeviceCount(&gpus) ? 0 : gpus);
        return 0;
    }
    CHECK(pipe(pipe_ends));
    for (int rank = 0; rank < RANKS; rank++) {
        pid_t child = fork();
        CHECK(child < 0);
        if (child == 0) {
            train(rank, share_id(rank, pipe_ends));
            return 0;
        }
    }
    for (int status; wait(&status) > 0;)
        CHECK(status);
}
