/* mpi_barrier [healthy], under Open MPI's mpirun: rank 1 enters MPI_Barrier before an all-reduce, and rank 0
 * after it. */
#include "job.h"

/* From mpi.h, whose package would bring a Fortran compiler with it. */
extern struct ompi_communicator_t ompi_mpi_comm_world;
int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(struct ompi_communicator_t *comm);
int MPI_Finalize(void);

int main(int argc, char **argv) {
    CHECK(MPI_Init(&argc, &argv));
    read_arguments(argv);
    rank = variable("OMPI_COMM_WORLD_RANK", 0);
    size = variable("OMPI_COMM_WORLD_SIZE", 1);
    use_device(rank);
    ncclComm_t world = join_world();
    ready();
    if (at_fault(1))
        CHECK(MPI_Barrier(&ompi_mpi_comm_world)); /* too early */
    ALL_REDUCE(world);
    WAIT();
    CHECK(MPI_Barrier(&ompi_mpi_comm_world));
    CHECK(ncclCommDestroy(world) || MPI_Finalize());
}
