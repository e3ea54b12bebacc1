/* device_comm [healthy]: rank 2 never calls ncclDevCommCreate, which ends in a barrier of all ranks. */
#include "job.h"

#include <nccl_device/host.h>

int main(int argc, char **argv) {
    CHECK(argc < 1);
    setenv("SIMGPU_P2P", "on", true); /* the device API needs peer access */
    start_rank(argv);
    ncclComm_t world = join_world();
    ready();
    if (at_fault(2))
        sleep_forever();
    ncclDevCommRequirements_t requirements = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    ncclDevComm_t *device_comm = calloc(1, BUFFER_BYTES); /* only C++ has its size */
    CHECK(ncclDevCommCreate(world, &requirements, device_comm));
    CHECK(ncclDevCommDestroy(world, device_comm));
    free(device_comm);
    CHECK(ncclCommDestroy(world));
}
