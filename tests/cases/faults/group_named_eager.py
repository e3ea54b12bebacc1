# A named group of ranks 1 and 2, initialised eagerly. The culprit is its rank 1, and the job's rank 2.
# ranks: 3
# outcome: hang
# codes: rank-absent
# suspects: 2
# waiting: AllReduce 1
# mention: experts
import time

from job import *

join(eager=True)
steps(1)
experts = dist.new_group([1, 2], group_desc="experts")
if rank > 0:
    steps(2, experts)
ready()
if rank == 2:
    time.sleep(3600)  # reported
if rank > 0:
    steps(1, experts)
steps(1)
