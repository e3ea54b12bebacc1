"""with_mpi4py.py asleep|barrier|healthy, under mpirun: MPI hands out NCCL's id, and CuPy calls NCCL.

Rank 1 sleeps, or enters MPI's barrier, where it should join an all-reduce."""

import sys
import time

import cupy
import numpy
from cupy.cuda import nccl
from gpus import device_of
from mpi4py import MPI

world = MPI.COMM_WORLD
cupy.cuda.Device(device_of(world.rank, cupy.cuda.runtime.getDeviceCount())).use()
unique_id = world.bcast(nccl.get_unique_id() if world.rank == 0 else None)
comm = nccl.NcclCommunicator(world.size, unique_id, world.rank)
stream = cupy.cuda.Stream()
x = cupy.asarray(numpy.ones(256, numpy.float32))
for step in range(4):
    if step == 3 and world.rank == 1 and "asleep" in sys.argv:
        time.sleep(3600)  # asleep here
    if step == 3 and world.rank == 1 and "barrier" in sys.argv:
        world.Barrier()  # too early
    comm.allReduce(x.data.ptr, x.data.ptr, x.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream.ptr)
    stream.synchronize()
assert x.get()[0] == world.size**4
world.Barrier()
comm.destroy()
