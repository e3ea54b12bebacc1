/* mismatch kind|count|type|reduction|root|pair [healthy]: rank 2 differs from the others in one call. */
#include "job.h"

enum { CULPRIT = 2 };

static bool differs_in(const char *word) {
    return at_fault(CULPRIT) && given(word);
}

static void broadcast(ncclComm_t world, int root) {
    CHECK(ncclBroadcast(buffer, buffer, COUNT, ncclFloat, root, world, stream));
}

static void send_to_culprit(ncclComm_t world, int count) {
    if (rank == 0)
        SEND(world, CULPRIT);
    if (rank == CULPRIT)
        CHECK(ncclRecv(buffer, count, ncclFloat, 0, world, stream));
}

static void disagree(ncclComm_t world) {
    int count = differs_in("count") || differs_in("pair") ? 300 : COUNT;
    ncclDataType_t type = differs_in("type") ? ncclDouble : ncclFloat;
    ncclRedOp_t reduction = differs_in("reduction") ? ncclMax : ncclSum;
    if (given("pair"))
        send_to_culprit(world, count);
    else if (given("root") || differs_in("kind"))
        broadcast(world, differs_in("root"));
    else
        CHECK(ncclAllReduce(buffer, buffer, count, type, reduction, world, stream));
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    broadcast(world, 0);
    send_to_culprit(world, COUNT);
    WAIT();
    ready();
    disagree(world);
    ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
}
