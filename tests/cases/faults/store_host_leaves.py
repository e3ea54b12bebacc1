# Rank 0 is done and takes the store with it. The others need that to make their group.
# ranks: 3
# torch: 2.10.0
# launch: each
# outcome: fail
# codes: rank-exited
# suspects: 0
# mention: hosted the store
# never: less data|waiting
import fcntl

from job import *

alive = os.open("alive", os.O_CREAT)
if rank == 0:
    fcntl.flock(alive, fcntl.LOCK_EX)
join("gloo")
dist.barrier()
ready()
if rank != 0:
    fcntl.flock(alive, fcntl.LOCK_SH)
    dist.new_group([1, 2])  # reported
