/* A stand-in for NCCL and the CUDA runtime that moves no data, so that a test can make millions of calls. */
#ifndef TESTS_HARM_MOCK_H
#define TESTS_HARM_MOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(void **comm, int size, struct unique_id id, int rank);
int ncclCommSplit(void *parent, int color, int key, void **comm, void *config);
int ncclCommDestroy(void *comm);
int ncclCommGetAsyncError(void *comm, int *state);
int ncclBcast(void *data, size_t count, int type, int root, void *comm, void *stream);

/* Adds one to the int64_t at `out`, if there is one. */
int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction, void *comm, void *stream);

int cudaSetDevice(int device);
int cudaGetDevice(int *device);     /* fails while MOCK_CUDA_FAILS is set */
const void *mock_last_caller(void); /* of cudaGetDevice */
int cudaEventQuery(void *event);    /* never ready */
int cudaStreamSynchronize(void *stream);

/* From now on cudaStreamSynchronize never returns. */
void mock_hang(void);

#endif
