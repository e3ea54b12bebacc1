/* static_runtime [per-thread] [future] [healthy]: reaches the driver as a statically linked CUDA runtime
 * does, through one dlsym and cuGetProcAddress. It replays a graph, which rank 1 skips the second time. With
 * "future" it claims to be a release that does not exist yet. */
#include "job.h"

#include <cuda.h>
#include <dlfcn.h>

static int (*get_address)(const char *, void **, int, uint64_t, int *);

static void *entry_point(const char *name) {
    void *function;
    CHECK(get_address(name, &function, given("future") ? 99000 : 12000,
                      given("per-thread") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, NULL));
    CHECK(!function);
    return function;
}

#define DRIVER(name, ...) CHECK(((__typeof__(name) *)entry_point(#name))(__VA_ARGS__))

int main(int argc, char **argv) {
    CHECK(argc < 1);
    start_rank(argv);
    ncclComm_t world = join("world", size, rank);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(!driver || !(get_address = dlsym(driver, "cuGetProcAddress_v2")));
    get_address = entry_point("cuGetProcAddress");
    ALL_REDUCE(world);
    DRIVER(cuStreamSynchronize, stream);
    DRIVER(cuStreamSynchronize, NULL);

    CUgraph graph;
    CUgraphExec executable;
    DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    ALL_REDUCE(world);
    DRIVER(cuStreamEndCapture, stream, &graph);
    DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
    DRIVER(cuGraphDestroy, graph);
    DRIVER(cuGraphLaunch, executable, stream);
    DRIVER(cuCtxSynchronize);
    ready();
    if (at_fault(1))
        sleep_forever();
    DRIVER(cuGraphLaunch, executable, stream);
    DRIVER(cuStreamSynchronize, stream);
    DRIVER(cuGraphExecDestroy, executable);
    CHECK(ncclCommDestroy(world));
}
