/* capture collective|pairs [healthy]: the first operations of a communicator go into a graph, so NCCL
 * connects during the capture. Rank 2 never begins it. */
#include "job.h"

static void pass_along(ncclComm_t comm) {
    CHECK(ncclGroupStart());
    SEND(comm, (rank + 1) % size);
    RECV(comm, (rank + size - 1) % size);
    CHECK(ncclGroupEnd());
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join("world", size, rank);
    ready();
    if (at_fault(2))
        sleep_forever();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (given("pairs"))
        pass_along(world);
    else
        ALL_REDUCE(world);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cudaGraphLaunch(executable, stream));
    WAIT();
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
    CHECK(ncclCommDestroy(world));
}
