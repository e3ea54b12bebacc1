/* conditional [always] [healthy]: a graph all-reduces in a conditional node, or with "always" in none. After
 * two launches, rank 1 misses an all-reduce. */
#include "job.h"

static cudaGraph_t add_condition(cudaGraph_t graph) {
    struct cudaGraphNodeParams parameters = {.type = cudaGraphNodeTypeConditional,
                                             .conditional = {.type = cudaGraphCondTypeIf, .size = 1}};
    cudaGraphNode_t node;
    CHECK(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    CHECK(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &parameters));
    return parameters.conditional.phGraph_out[0];
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join_world();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaGraphCreate(&graph, 0));
    cudaGraph_t body = given("always") ? graph : add_condition(graph);
    CHECK(cudaStreamBeginCaptureToGraph(stream, body, NULL, NULL, 0, cudaStreamCaptureModeGlobal));
    ALL_REDUCE(world);
    CHECK(cudaStreamEndCapture(stream, &body));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 2; i++)
        CHECK(cudaGraphLaunch(executable, stream));
    WAIT();
    ready();
    if (at_fault(1))
        sleep_forever();
    ALL_REDUCE(world);
    WAIT();
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
    CHECK(ncclCommDestroy(world));
}
