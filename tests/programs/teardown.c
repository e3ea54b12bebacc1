/* teardown graph|asleep [healthy]: all work is done, and rank 2 holds up the end. With "graph" it destroys
 * its communicator while a CUDA graph still uses it. With "asleep" it never destroys it. */
#include "job.h"

static cudaGraph_t capture(ncclComm_t world) {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    ALL_REDUCE(world);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

int main(int argc, char **argv) {
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    cudaGraph_t graph = given("graph") ? capture(world) : NULL;
    ready();
    if (graph && !at_fault(2))
        CHECK(cudaGraphDestroy(graph));
    if (!graph && at_fault(2))
        sleep_forever();
    CHECK(ncclCommDestroy(world));
}
