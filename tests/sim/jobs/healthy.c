/* healthy [grow]: four processes make each kind of call that their NCCL has, and check every result. */
#include "common.h"

enum { RANKS = 4, RANK_SUM = 6 };
static int invitation[2];

static void exchange(ncclComm_t comm, int count) {
    int before = (rank + RANKS - 1) % RANKS, *in = counting(rank, RANKS * count),
        *out = counting(-1, RANKS * count);
    CHECK(ncclGroupStart());
    CHECK(ncclSend(in, count, ncclInt, (rank + 1) % RANKS, comm, stream));
    CHECK(ncclRecv(out, count, ncclInt, before, comm, stream));
    CHECK(ncclGroupEnd());
    CHECK(count_wrong(out, before, 1, count));

    CHECK(ncclAllReduce(in, out, count, ncclInt, ncclMax, comm, stream));
    CHECK(count_wrong(out, RANKS - 1, 1, count));
    CHECK(ncclBroadcast(in, out, count, ncclInt, 2, comm, stream));
    CHECK(count_wrong(out, 2, 1, count));
    CHECK(ncclReduce(in, out, count, ncclInt, ncclSum, 1, comm, stream));
    CHECK(rank == 1 && count_wrong(out, RANK_SUM, RANKS, count));
    CHECK(ncclReduceScatter(in, out, count, ncclInt, ncclMin, comm, stream));
    CHECK(count_wrong(out, rank * count, 1, count));
    CHECK(ncclAllGather(in, out, count, ncclInt, comm, stream));
    for (int r = 0; r < RANKS; r++)
        CHECK(count_wrong(out + r * count, r, 1, count));
#if NCCL_VERSION_CODE >= 22800
    CHECK(ncclAlltoAll(in, out, count, ncclInt, comm, stream));
    for (int r = 0; r < RANKS; r++)
        CHECK(count_wrong(out + r * count, r + rank * count, 1, count));
    CHECK(ncclScatter(in, out, count, ncclInt, 3, comm, stream));
    CHECK(count_wrong(out, 3 + rank * count, 1, count));
    CHECK(ncclGather(in, out, count, ncclInt, 3, comm, stream));
    for (int r = 0; r < RANKS && rank == 3; r++)
        CHECK(count_wrong(out + r * count, r, 1, count));
#endif
#if NCCL_VERSION_CODE >= 23200
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    CHECK(ncclAllReduceConfig(in, out, count, ncclInt, ncclSum, comm, stream, &config));
    CHECK(count_wrong(out, RANK_SUM, RANKS, count));
    CHECK(ncclBroadcastConfig(in, out, count, ncclInt, 1, comm, stream, &config));
    CHECK(count_wrong(out, 1, 1, count));
    CHECK(ncclReduceConfig(in, out, count, ncclInt, ncclMax, 2, comm, stream, &config));
    CHECK(rank == 2 && count_wrong(out, RANKS - 1, 1, count));
    CHECK(ncclReduceScatterConfig(in, out, count, ncclInt, ncclMin, comm, stream, &config));
    CHECK(count_wrong(out, rank * count, 1, count));
    CHECK(ncclAllGatherConfig(in, out, count, ncclInt, comm, stream, &config));
    CHECK(count_wrong(out + count, 1, 1, count));
    CHECK(ncclAlltoAllConfig(in, out, count, ncclInt, comm, stream, &config));
    CHECK(count_wrong(out + count, 1 + rank * count, 1, count));
    CHECK(ncclScatterConfig(in, out, count, ncclInt, 2, comm, stream, &config));
    CHECK(count_wrong(out, 2 + rank * count, 1, count));
    CHECK(ncclGatherConfig(in, out, count, ncclInt, 0, comm, stream, &config));
    CHECK(rank == 0 && count_wrong(out + 3 * count, 3, 1, count));
#endif
    CHECK(cudaFree(in));
    CHECK(cudaFree(out));
}

#if NCCL_VERSION_CODE >= 22900
/* The last rank joins the others. Only rank 0 and the newcomer see the unique id. */
static ncclComm_t grow(void) {
    ncclUniqueId id;
    ncclComm_t parent = NULL, grown;
    if (rank == RANKS - 1) {
        CHECK(read(invitation[0], &id, sizeof id) != sizeof id);
        CHECK(ncclCommGrow(NULL, RANKS, &id, rank, &grown, NULL));
        return grown;
    }
    parent = connect_ranks(RANKS - 1);
    if (!rank) {
        CHECK(ncclCommGetUniqueId(parent, &id));
        CHECK(write(invitation[1], &id, sizeof id) != sizeof id);
    }
    CHECK(ncclCommGrow(parent, RANKS, rank ? NULL : &id, -1, &grown, NULL));
    CHECK(ncclCommDestroy(parent));
    return grown;
}
#else
static ncclComm_t grow(void) {
    errx(1, "this NCCL cannot grow a communicator");
}
#endif

int main(int argc, char **argv) {
    CHECK(pipe(invitation));
    start_ranks(RANKS);
    ncclComm_t comm = argc > 1 && !strcmp(argv[1], "grow") ? grow() : connect_ranks(RANKS);
    exchange(comm, 3);
    exchange(comm, 300001); /* more than a lane holds */
    CHECK(ncclCommDestroy(comm));
    await_ranks();
    dprintf(STDOUT_FILENO, "rank %d: done\n", rank);
}
