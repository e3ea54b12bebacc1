# One rank leaves out calls that PyTorch 2.14 renamed. Each of the others waits in one of them.
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 3
# waiting: AllGather 0
# waiting: ReduceScatter 1
# waiting: AlltoAll 2
# never: unseen:
import time

from job import *

join("gloo")
x, both = torch.ones(4), torch.ones(8)
calls = [
    lambda group: dist.all_gather_into_tensor(both, x, group=group),
    lambda group: dist.reduce_scatter_tensor(x, both, group=group),
    lambda group: dist.all_to_all_single(torch.ones(4), x, group=group),
]
groups = [dist.new_group([other, 3]) for other in range(3)]
ready()
if at_fault(3):
    time.sleep(3600)  # reported
for other in range(3):
    if rank in (other, 3):
        calls[other](groups[other])
dist.barrier()
dist.destroy_process_group()
