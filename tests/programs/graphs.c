/* graphs [WORD...]: ranks capture NCCL operations into CUDA graphs and replay them.
 *   differ    rank 1 replays another graph than its peers, unless "healthy"
 *   skip      rank 1 goes to sleep in place of its last replay, unless "healthy"
 *   eager     rank 1 makes by calls what its peers replay
 *   update    the executable graph is updated to the other graph's operations
 *   branches  the graph holds two communicators' operations on two streams
 *   keep      rank 1 destroys its communicator before its graph, unless "healthy" */
#include "job.h"

enum { REPLAYS = 3 };

static void communicate(ncclComm_t comm, size_t count) {
    CHECK(ncclAllReduce(buffer, buffer, count, ncclInt, ncclSum, comm, stream)); /* captured */
    CHECK(ncclGroupStart());
    CHECK(ncclSend(buffer, COUNT, ncclInt, (rank + 1) % size, comm, stream));
    CHECK(ncclRecv((int *)buffer + 4 * COUNT, COUNT, ncclInt, (rank + size - 1) % size, comm, stream));
    CHECK(ncclGroupEnd());
}

static void communicate_on_branch(ncclComm_t comm) {
    cudaStream_t branch = new_stream();
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaEventRecord(event, stream));
    CHECK(cudaStreamWaitEvent(branch, event, 0));
    CHECK(ncclAllReduce((int *)buffer + 8 * COUNT, (int *)buffer + 8 * COUNT, COUNT, ncclInt, ncclSum, comm,
                        branch));
    CHECK(cudaEventRecord(event, branch));
    CHECK(cudaStreamWaitEvent(stream, event, 0));
}

static cudaGraph_t capture(ncclComm_t comm, ncclComm_t second, size_t count) {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    communicate(comm, count);
    if (second)
        communicate_on_branch(second);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t executable;
    size_t nodes;
    CHECK(cudaGraphGetNodes(graph, NULL, &nodes));
    printf("rank %d: %zu nodes\n", rank, nodes);
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cudaGraphDestroy(graph));
    return executable;
}

static void fill_with_ones(void) {
    int ones[2 * COUNT];
    for (int i = 0; i < 2 * COUNT; i++)
        ones[i] = 1;
    CHECK(cudaMemcpyAsync(buffer, ones, sizeof ones, cudaMemcpyHostToDevice, stream));
    WAIT();
}

static void print_sum(void) {
    int sum;
    WAIT();
    CHECK(cudaMemcpy(&sum, buffer, sizeof sum, cudaMemcpyDeviceToHost));
    printf("rank %d: sum %d\n", rank, sum);
}

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join("world", size, rank),
               second = given("branches") ? join("second", size, rank) : NULL;
    communicate(world, COUNT); /* connects */
    if (second)
        warm_up(second);
    fill_with_ones();
    cudaGraphExec_t small = instantiate(capture(world, second, COUNT));
    cudaGraphExec_t large = instantiate(capture(world, second, 2 * COUNT));
    if (given("update")) {
        cudaGraph_t graph = capture(world, second, 2 * COUNT);
        CHECK(cudaGraphExecUpdate(small, graph, &(cudaGraphExecUpdateResultInfo){0}));
        CHECK(cudaGraphDestroy(graph));
    }
    ready();
    for (int i = 1; i <= REPLAYS; i++) {
        if (i == REPLAYS && given("skip") && at_fault(1))
            sleep_forever();
        if (given("eager") && rank == 1)
            communicate(world, COUNT);
        else
            CHECK(cudaGraphLaunch(i == REPLAYS && given("differ") && at_fault(1) ? large : small, stream));
    }
    print_sum();
    CHECK(cudaGraphExecDestroy(large));
    if (!(given("keep") && at_fault(1)))
        CHECK(cudaGraphExecDestroy(small));
    if (second)
        CHECK(ncclCommDestroy(second));
    CHECK(ncclCommDestroy(world));
}
