# The hosts poll instead of blocking, and use two groups in opposite orders.
# ranks: 2
# env: TORCH_NCCL_BLOCKING_WAIT=1
# outcome: hang
# codes: deadlock
# suspects: 0 1
from job import *

join()
groups, x = [dist.new_group([0, 1]), dist.new_group([0, 1])], tensor()
for group in groups:
    steps(2, group)
ready()
for group in groups if rank == 0 else reversed(groups):
    dist.all_reduce(x, group=group, async_op=True).wait()  # reported
