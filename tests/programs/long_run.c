/* long_run asleep|diverges [healthy]: many steps, which fill trace files quickly. Rank 2 then misses one
 * more, or, with "diverges", has used another reduction near the start. */
#include "job.h"

enum { STEPS = 2500, COPIES = 40, DIVERGENT_STEP = 5 };

int main(int argc, char **argv) {
    static char host[BUFFER_BYTES / 16];
    unsigned seed = 1; /* random sizes compress badly */
    CHECK(argc < 2);
    start_rank(argv);
    ncclComm_t world = join_world();
    for (int step = 0; step < STEPS; step++) {
        bool diverges = step == DIVERGENT_STEP && given("diverges") && at_fault(2);
        for (int copy = 0; copy < COPIES; copy++)
            CHECK(cudaMemcpy(buffer, host, 1 + rand_r(&seed) % sizeof host, cudaMemcpyHostToDevice));
        CHECK(ncclAllReduce(buffer, buffer, 1 + rand_r(&seed) % COUNT, ncclFloat,
                            diverges ? ncclMax : ncclSum, world, stream));
        WAIT();
    }
    ready();
    if (given("asleep") && at_fault(2))
        sleep_forever();
    ALL_REDUCE(world);
    WAIT();
    CHECK(ncclCommDestroy(world));
}
