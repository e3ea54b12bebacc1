/* recovery WAY FAULT [first] [twice] [pending] [many] [THEN]: rank 1 fails, and the others go on without it.
 *
 * WAY      shrink: ncclCommShrink. anew: they abort, and make a smaller communicator. replace: they abort,
 *          and make one of the same size with a process that is started with the word "spare".
 * FAULT    kill, segv, exit, leave (with status 0), or freeze (it lives on, and takes no part)
 * first    Rank 0 fails instead.
 * twice    Later rank 2 fails as well, and they recover again.
 * pending  They notice it only by an operation that does not end.
 * many     So many steps follow that the recovery is older than the tail that is read.
 * THEN     What the last rank does afterwards: hangs, crashes, balks (at the recovery itself), or goes-on
 *          until the file "stop" appears. Without one the job ends well. */
#include "job.h"

#include <signal.h>

static int members, place; /* in the present communicator */

static void crash(void) {
    static int *volatile wild;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference) */
    *wild = 1; /* the wild store */
}

static void fail(const char *notice) {
    publish(notice, "", 0);
    if (given("kill"))
        raise(SIGKILL);
    if (given("segv"))
        crash();
    if (given("freeze"))
        sleep_forever();
    exit(given("leave") ? 0 : 3);
}

static void wait_in_vain(ncclComm_t comm) {
    ALL_REDUCE(comm);
    for (int i = 0; i < 150; i++) {
        CHECK(cudaStreamQuery(stream) != cudaErrorNotReady);
        usleep(10000);
    }
}

static ncclComm_t recover(ncclComm_t old, const char *name, int lost_place) {
    ncclComm_t comm = NULL;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
    if (given("shrink"))
        CHECK(ncclCommShrink(old, &lost_place, 1, &comm, NULL, NCCL_SHRINK_ABORT));
#endif
    CHECK(ncclCommAbort(old));
    if (!given("replace")) {
        members--;
        place -= place > lost_place;
    }
    return comm ?: join(name, members, place);
}

static bool is_last(const char *word) {
    return given(word) && rank == size - 1;
}

static void train(ncclComm_t comm) {
    for (int step = 0; step < (given("many") ? 3000 : 20); step++) {
        ALL_REDUCE(comm);
        WAIT();
    }
}

static ncclComm_t lose(ncclComm_t comm, int victim, int victims_place, const char *notice, const char *name) {
    if (rank == victim)
        fail(notice);
    await_file(notice, NULL, 0);
    if (given("pending"))
        wait_in_vain(comm);
    if (is_last("balks")) {
        ready();
        sleep_forever();
    }
    return recover(comm, name, victims_place);
}

/* The last rank tells the others when to stop, so that all run the same number of steps. */
static void go_on(ncclComm_t comm) {
    for (int stop = 0; !stop; usleep(20000)) {
        stop = access("stop", F_OK) == 0;
        CHECK(cudaMemcpy(buffer, &stop, sizeof stop, cudaMemcpyHostToDevice));
        CHECK(ncclBroadcast(buffer, buffer, 1, ncclInt, members - 1, comm, stream));
        WAIT();
        CHECK(cudaMemcpy(&stop, buffer, sizeof stop, cudaMemcpyDeviceToHost));
    }
}

int main(int argc, char **argv) {
    CHECK(argc < 3);
    start_rank(argv);
    members = size;
    place = rank;
    int victim = given("first") ? 0 : 1;
    ncclComm_t comm = given("spare") ? join("second", size, rank)
                                     : lose(join_world(), victim, victim, "first-lost", "second");
    train(comm);
    if (given("twice")) {
        comm = lose(comm, 2, 1, "second-lost", "third");
        train(comm);
    }
    ready();
    if (is_last("hangs"))
        sleep_forever();
    if (is_last("crashes"))
        crash();
    if (given("goes-on"))
        go_on(comm);
    train(comm);
    CHECK(ncclCommDestroy(comm));
}
