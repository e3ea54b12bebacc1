#include "mock.h"

#include <stdlib.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct comm {
    int rank, size;
};

static bool hangs;
static const void *last_caller;

int ncclCommInitRank(void **comm, int size, struct unique_id id, int rank) {
    struct comm *made = *comm = malloc(sizeof *made);
    if (made)
        *made = (struct comm){rank, size};
    return !made;
}

int ncclCommSplit(void *parent, int color, int key, void **comm, void *config) {
    return ncclCommInitRank(comm, 1, (struct unique_id){""}, 0);
}

int ncclCommDestroy(void *comm) {
    free(comm);
    return 0;
}

int ncclCommUserRank(struct comm *comm, int *rank) {
    *rank = comm->rank;
    return 0;
}

int ncclCommCount(struct comm *comm, int *size) {
    *size = comm->size;
    return 0;
}

int ncclCommCuDevice(struct comm *comm, int *device) {
    *device = comm->rank;
    return 0;
}

int ncclCommGetAsyncError(void *comm, int *state) {
    return *state = 0;
}

int ncclBroadcast(const void *in, void *out, size_t count, int type, int root, void *comm, void *stream) {
    return 0;
}

/* Through the PLT, as in NCCL. */
int ncclBcast(void *data, size_t count, int type, int root, void *comm, void *stream) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction, void *comm,
                  void *stream) {
    if (out)
        ++*(volatile int64_t *)out;
    return 0;
}

int cudaSetDevice(int device) {
    return 0;
}

int cudaGetDevice(int *device) {
    last_caller = __builtin_return_address(0);
    *device = 0;
    return getenv("MOCK_CUDA_FAILS") ? 3 : 0;
}

const void *mock_last_caller(void) {
    return last_caller;
}

int cudaEventQuery(void *event) {
    return 600;
}

int cudaStreamSynchronize(void *stream) {
    while (hangs)
        pause();
    return 0;
}

void mock_hang(void) {
    hangs = true;
}
