"""with_cupy.py [healthy]: three processes on CuPy's NCCL bindings. Rank 1 never reaches an all-reduce.

No variable gives a rank away."""

import sys
import time

import cupy
import numpy
from cupy.cuda import nccl
from gpus import device_of, run_ranks

SIZE = 3


def train(rank, unique_id):
    cupy.cuda.Device(device_of(rank, cupy.cuda.runtime.getDeviceCount())).use()
    comm = nccl.NcclCommunicator(SIZE, unique_id, rank)
    stream = cupy.cuda.Stream()
    x = cupy.asarray(numpy.ones(256, numpy.float32))
    for step in range(4):
        if step == 3 and rank == 1 and "healthy" not in sys.argv:
            time.sleep(3600)  # the culprit
        comm.allReduce(x.data.ptr, x.data.ptr, x.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream.ptr)
        stream.synchronize()
    assert x.get()[0] == SIZE**4
    comm.destroy()


if __name__ == "__main__":
    run_ranks(train, SIZE, nccl.get_unique_id())
