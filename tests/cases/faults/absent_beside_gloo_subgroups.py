# Each rank's first Gloo group is a part of the world, and in one of them the last rank has place 1.
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 3
# waiting: barrier 0 1 2
# mention: default_pg
import time

from job import *

join()
small, large = (dist.new_group(members, backend="gloo") for members in ([2, 3], [0, 1, 2]))
if rank >= 2:
    dist.barrier(small)
if rank <= 2:
    dist.barrier(large)
steps(1)
ready()
if at_fault(3):
    time.sleep(3600)  # reported
dist.barrier()  # reported
dist.destroy_process_group()
