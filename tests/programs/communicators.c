/* communicators nonblocking|split|shrink|grow [early] [healthy]: four ranks make a communicator in that way.
 * Rank 3 then misses an all-reduce on it or, with "early", misses its creation. After a split or a shrink,
 * ranks are numbered differently inside it. */
#include "job.h"

enum { CULPRIT = 3 };

static void before_creation(void) {
    ready();
    if (given("early") && at_fault(CULPRIT))
        sleep_forever();
}

static void settle(ncclComm_t comm, ncclResult_t result) {
    for (; result == ncclInProgress; usleep(1000))
        CHECK(ncclCommGetAsyncError(comm, &result));
    CHECK(result);
}

static ncclComm_t nonblocking(void) {
    ncclComm_t comm;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    before_creation();
    ncclResult_t result = ncclCommInitRankConfig(&comm, size, share_id("world", rank == 0), rank, &config);
    settle(comm, result ?: ncclInProgress);
    return comm;
}

/* NULL for a rank that is no member. */
static ncclComm_t derive(void) {
    ncclComm_t comm = NULL;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 18, 0)
    if (given("split")) {
        ncclComm_t world = join_world();
        before_creation();
        CHECK(ncclCommSplit(world, rank % 2, -rank, &comm, NULL));
    }
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
    if (given("shrink")) {
        ncclComm_t world = join_world();
        before_creation();
        if (rank != 0)
            CHECK(ncclCommShrink(world, (int[]){0}, 1, &comm, NULL, NCCL_SHRINK_DEFAULT));
    }
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 29, 0)
    if (given("grow")) {
        ncclUniqueId id;
        bool is_new = rank == CULPRIT;
        ncclComm_t old = is_new ? NULL : join("old", size - 1, rank);
        if (rank == 0) {
            CHECK(ncclCommGetUniqueId(old, &id));
            publish("invitation", &id, sizeof id);
        }
        await_file("invitation", &id, sizeof id);
        before_creation();
        CHECK(ncclCommGrow(old, size, is_new || rank == 0 ? &id : NULL, is_new ? rank : -1, &comm, NULL));
    }
#endif
    return comm;
}

/* Polls, as a program with a non-blocking communicator must in order to see its errors. */
static void step(ncclComm_t comm) {
    ncclResult_t state;
    settle(comm, ncclAllReduce(buffer, buffer, COUNT, ncclFloat, ncclSum, comm, stream));
    for (; cudaStreamQuery(stream) == cudaErrorNotReady; usleep(1000))
        CHECK(ncclCommGetAsyncError(comm, &state) || state);
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t comm = given("nonblocking") ? nonblocking() : derive();
    if (!comm)
        return rank != 0;
    step(comm);
    if (at_fault(CULPRIT))
        sleep_forever();
    step(comm);
    settle(comm, ncclCommFinalize(comm));
    CHECK(ncclCommDestroy(comm));
}
