/* hosts [WORD...]: all-reduces between ranks whose calls all match. The fault is in the machine.
 *   abort    waits for the file "go" with its work pending, aborts the communicator and fails
 *   alone    uses CUDA and ends, with no NCCL call
 *   hosts    the ranks are on several hosts
 *   local    each pair of ranks first all-reduces on a communicator of its own
 *   first    the first operation is the one to watch
 *   ahead    the host enqueues several before it waits
 *   kernel   rank 1's stream is held by a kernel that never ends, unless "healthy"
 *   grouped  the operations are sends and receives around a ring
 *   second   the operations are on a communicator with the ranks reversed
 *   misuse   also makes a call that NCCL refuses with a warning
 *   extra    makes one more all-reduce at the end
 *   slow     sleeps between the all-reduces
 *   traffic  waits for the file "go", then writes to its TCP connections, as NCCL's proxy would */
#include "job.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum { STEPS = 4, MAX_DESCRIPTOR = 1024 };

static void never_end(void *unused __attribute__((unused))) {
    sleep_forever();
}

/* Nothing feeds NCCL's proxy on the simulated GPUs, so its sockets would stay empty. */
static void write_to_peers(void) {
    await_file("go", NULL, 0);
    for (int fd = 3; fd < MAX_DESCRIPTOR; fd++) {
        struct sockaddr_in own = {0}, peer = {0};
        if (!getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) &&
            !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) &&
            own.sin_family == AF_INET && own.sin_addr.s_addr != peer.sin_addr.s_addr)
            send(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

static void step(ncclComm_t comm) {
    if (!given("grouped")) {
        ALL_REDUCE(comm); /* the watched operation */
        return;
    }
    CHECK(ncclGroupStart());
    SEND(comm, (rank + 1) % size);
    RECV(comm, (rank + size - 1) % size);
    CHECK(ncclGroupEnd());
}

static void give_up(ncclComm_t comm) {
    while (access("go", F_OK))
        CHECK(cudaStreamQuery(stream) != cudaErrorNotReady || usleep(10000));
    CHECK(ncclCommAbort(comm));
    exit(1);
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    if (given("alone"))
        return 0;
    if (given("local"))
        warm_up(join(rank < 2 ? "lower" : "upper", 2, rank % 2));
    ncclComm_t world = given("first") ? join("world", size, rank) : join_world(), comm = world;
    if (given("second"))
        comm = join("second", size, size - 1 - rank);
    if (given("misuse"))
        CHECK(ncclBroadcast(buffer, buffer, COUNT, ncclFloat, size, world, stream) != ncclInvalidArgument);
    if (!given("first"))
        ready();
    if (given("traffic"))
        write_to_peers();
    if (given("kernel") && at_fault(1))
        CHECK(cudaLaunchHostFunc(stream, never_end, NULL));
    for (int i = 0; i < variable("STEPS", STEPS) + given("extra"); i++) {
        step(comm);
        if (given("first") && !i) /* not sooner: this call connects, and a slow one looks like the fault */
            ready();
        if (!given("ahead"))
            WAIT();
        if (given("slow"))
            usleep(100000);
    }
    if (given("abort"))
        give_up(comm);
    WAIT();
    if (given("hosts")) /* the simulated proxy never drains, so a destroy would hang */
        return ncclCommAbort(world);
    if (comm != world)
        CHECK(ncclCommDestroy(comm));
    CHECK(ncclCommDestroy(world));
}
