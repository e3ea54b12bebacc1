/* train [asleep|crash|healthy] [endless], under srun or mpirun: the last rank sleeps or crashes before an
 * all-reduce. The file "go" wakes it. With "endless" all ranks work on, slowly. */
#include "job.h"

#include <signal.h>

int main(int argc, char **argv) {
    CHECK(argc < 2);
    read_arguments(argv);
    rank = variable("OMPI_COMM_WORLD_RANK", variable("SLURM_PROCID", rank));
    size = variable("OMPI_COMM_WORLD_SIZE", variable("SLURM_NTASKS", size));
    use_device(rank);
    ncclComm_t world = join_world();
    ready();
    if (rank == size - 1 && given("crash"))
        raise(SIGSEGV); /* it crashes here */
    if (rank == size - 1 && given("asleep"))
        await_file("go", NULL, 0);
    do {
        ALL_REDUCE(world); /* the others wait here */
        WAIT();
    } while (given("endless") && usleep(50000) == 0);
    /* Between hosts, the simulated GPUs cannot finish a ncclCommDestroy. */
    CHECK(ncclCommAbort(world));
}
