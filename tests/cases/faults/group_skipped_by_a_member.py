# Rank 2 is in the group, and goes on without making it.
# ranks: 3
# torch: 2.10.0
# outcome: hang
# codes: init-incomplete
# suspects: 2
# mention: did not call new_group
# never: different orders
from job import *

join("gloo")
ready()
if rank != 2:
    dist.new_group()  # reported
dist.barrier()
