/* What the C jobs share. The harness starts one process per rank, with RANK, LOCAL_RANK and WORLD_SIZE,
 * in a folder of their own. Ranks meet through files there, which ranktrace does not see. */
#ifndef TESTS_JOBS_JOB_H
#define TESTS_JOBS_JOB_H

#include <cuda_runtime_api.h>
#include <err.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) check((int)(call), #call, __LINE__)

enum { COUNT = 256, BUFFER_BYTES = 1 << 16, WARM_STEPS = 3 };

static _Thread_local int rank;
static _Thread_local cudaStream_t stream;
static _Thread_local void *buffer; /* BUFFER_BYTES of device memory */
static int size;
static char **words;

static inline void check(int result, const char *call, int line) {
    if (result)
        errx(1, "rank %d, line %d: %s gave %d", rank, line, call, result);
}

static inline int variable(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? atoi(text) : otherwise;
}

/* Whether the command line holds that word. */
static inline bool given(const char *word) {
    for (char **each = words; *each; each++)
        if (!strcmp(*each, word))
            return true;
    return false;
}

/* Whether this rank is the one to make the planted mistake. The word "healthy" gives the healthy twin. */
static inline bool at_fault(int culprit) {
    return rank == culprit && !given("healthy");
}

static inline void read_arguments(char **argv) {
    words = argv + 1;
    rank = variable("RANK", 0);
    size = variable("WORLD_SIZE", 1);
}

static inline cudaStream_t new_stream(void) {
    cudaStream_t made;
    CHECK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
}

/* Gives the calling thread a GPU, a stream and a buffer. */
static inline void use_device(int device) {
    CHECK(cudaSetDevice(device));
    stream = new_stream();
    CHECK(cudaMalloc(&buffer, BUFFER_BYTES));
}

/* Where ranks outnumber the real GPUs, those that share one tell NCCL that they are on different hosts. */
static inline int own_device(void) {
    int local = variable("LOCAL_RANK", 0), gpus = variable("JOB_GPUS", 0);
    if (!gpus)
        return local;
    char host[32];
    snprintf(host, sizeof host, "host-%d", local / gpus);
    setenv("NCCL_HOSTID", host, false);
    return local % gpus;
}

static inline void start_rank(char **argv) {
    read_arguments(argv);
    use_device(own_device());
}

/* The file appears whole or not at all. */
static inline void publish(const char *name, const void *bytes, size_t length) {
    char partial[64];
    snprintf(partial, sizeof partial, "partial.%d", gettid());
    FILE *file = fopen(partial, "we");
    CHECK(!file || fwrite(bytes, 1, length, file) != length || fclose(file) || rename(partial, name));
}

static inline void await_file(const char *name, void *bytes, size_t length) {
    FILE *file;
    while (!(file = fopen(name, "re")))
        usleep(5000);
    CHECK(length && fread(bytes, 1, length, file) != length);
    fclose(file);
}

/* Tells the harness that this rank is about to reach the planted fault. */
static inline void ready(void) {
    char name[32], pid[16];
    snprintf(name, sizeof name, "ready.%d", rank);
    publish(name, pid, snprintf(pid, sizeof pid, "%d", getpid()));
}

static inline _Noreturn void sleep_forever(void) {
    for (;;)
        sleep(3600);
}

/* The id called `name`, made by the one caller that leads. */
static inline ncclUniqueId share_id(const char *name, bool leads) {
    ncclUniqueId id;
    if (leads) {
        CHECK(ncclGetUniqueId(&id));
        publish(name, &id, sizeof id);
    }
    await_file(name, &id, sizeof id);
    return id;
}

static inline ncclComm_t join(const char *name, int members, int member) {
    ncclComm_t comm;
    CHECK(ncclCommInitRank(&comm, members, share_id(name, member == 0), member));
    return comm;
}

/* Macros, so that the call site is the job's own line. */
#define ALL_REDUCE(comm) CHECK(ncclAllReduce(buffer, buffer, COUNT, ncclFloat, ncclSum, comm, stream))
#define SEND(comm, peer) CHECK(ncclSend(buffer, COUNT, ncclFloat, peer, comm, stream))
#define RECV(comm, peer) CHECK(ncclRecv(buffer, COUNT, ncclFloat, peer, comm, stream))
#define WAIT() CHECK(cudaStreamSynchronize(stream))

/* NCCL connects at first use, and until then a lone rank blocks on the host. */
static inline void warm_up(ncclComm_t comm) {
    for (int step = 0; step < WARM_STEPS; step++)
        ALL_REDUCE(comm);
    WAIT();
}

/* All ranks, after WARM_STEPS all-reduces. */
static inline ncclComm_t join_world(void) {
    ncclComm_t comm = join("world", size, rank);
    warm_up(comm);
    return comm;
}

#endif
