# split_group makes two named pairs, with their members in falling order.
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 2
# waiting: AllReduce 3
# mention: halves \[2-3\]
# never: unseen:
import time

from job import *

join(eager=True)
half = dist.split_group(split_ranks=[[1, 0], [3, 2]], group_desc="halves")
steps(2, half)
ready()
if at_fault(2):
    time.sleep(3600)  # reported
steps(1, half)
dist.barrier()
dist.destroy_process_group()
