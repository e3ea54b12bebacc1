# Two GPUs advertise peer access that does not work: the first barrier never ends.
# ranks: 2
# env: SIMGPU_P2P=broken
# outcome: hang
# codes: transport-stall
# suspects: 0 1
# waiting: barrier 0 1
# mention: barrier
# mention: NCCL_P2P_DISABLE=1
from job import *

join()
ready()
dist.barrier()  # reported
