/* What the simulator's test jobs share. */
#ifndef JOBS_COMMON_H
#define JOBS_COMMON_H

#include <cuda_runtime_api.h>
#include <err.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) check((int)(call), #call, __LINE__)

static int rank;
static int id_pipe[2];
static cudaStream_t stream;

static inline void check(int result, const char *call, int line) {
    if (result)
        errx(1, "rank %d, line %d: %s gave %d", rank, line, call, result);
}

/* Returns in each of `size` processes, with `rank` and `stream` set. */
static inline void start_ranks(int size) {
    CHECK(pipe(id_pipe));
    for (int r = 1; r < size && !rank; r++) {
        pid_t child = fork();
        CHECK(child < 0);
        if (!child)
            rank = r;
    }
    CHECK(cudaSetDevice(rank));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

static inline void await_ranks(void) {
    for (int status; wait(&status) > 0;)
        CHECK(status);
}

static inline ncclComm_t connect_ranks(int size) {
    ncclUniqueId id;
    ncclComm_t comm;
    if (rank)
        CHECK(read(id_pipe[0], &id, sizeof id) != sizeof id);
    else
        CHECK(ncclGetUniqueId(&id));
    for (int r = 1; r < size && !rank; r++)
        CHECK(write(id_pipe[1], &id, sizeof id) != sizeof id);
    CHECK(ncclCommInitRank(&comm, size, id, rank));
    return comm;
}

/* Device memory that holds first, first + 1, and so on. */
static inline int *counting(int first, int count) {
    int *host = malloc(count * sizeof *host), *device;
    CHECK(!host);
    for (int i = 0; i < count; i++)
        host[i] = first + i;
    CHECK(cudaMalloc((void **)&device, count * sizeof *host));
    CHECK(cudaMemcpy(device, host, count * sizeof *host, cudaMemcpyHostToDevice));
    free(host);
    return device;
}

/* Waits for the stream, and counts the elements that are not first, first + step, and so on. */
static inline int count_wrong(const int *device, int first, int step, int count) {
    int *host = malloc(count * sizeof *host), wrong = 0;
    CHECK(!host);
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(host, device, count * sizeof *host, cudaMemcpyDeviceToHost));
    for (int i = 0; i < count; i++)
        wrong += host[i] != first + i * step;
    free(host);
    return wrong;
}

#endif
