# Only its members call new_group, which splits the default group and so needs rank 2 too.
# ranks: 3
# torch: 2.10.0
# outcome: hang
# codes: init-incomplete
# suspects: 2
# mention: did not join a split of default_pg: new_group
# never: different orders
from job import *

join(eager=True)
steps(1)
ready()
if rank != 2:
    dist.new_group([0, 1])  # reported
dist.barrier()
