"""with_nccl4py.py [healthy]: three processes on nccl4py's bindings. Rank 1 never reaches an all-reduce.

No variable gives a rank away. nccl4py loads NCCL only if it finds none of NCCL's names in the process.
Its upper layer needs cuda.core, which needs more of a driver than the simulator has."""

import sys
import time

from cuda.bindings import driver
from gpus import device_of, run_ranks
from nccl.bindings import nccl

SIZE = 3


def checked(result):
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result
    return result[-1]


def train(rank, unique_id):
    checked(driver.cuInit(0))
    device = device_of(rank, checked(driver.cuDeviceGetCount()))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
    comm = nccl.comm_init_rank_scalable(SIZE, rank, 1, bytearray(unique_id), 0)
    stream, x = checked(driver.cuStreamCreate(0)), int(checked(driver.cuMemAlloc(1024)))
    for step in range(4):
        if step == 3 and rank == 1 and "healthy" not in sys.argv:
            time.sleep(3600)  # the culprit
        nccl.all_reduce(x, x, 256, nccl.DataType.Float32, nccl.RedOp.Sum, comm, int(stream))
        checked(driver.cuStreamSynchronize(stream))
    nccl.comm_destroy(comm)


if __name__ == "__main__":
    run_ranks(train, SIZE, bytes(nccl.get_unique_id()))
