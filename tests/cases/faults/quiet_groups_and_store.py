# Named groups, sends, a wait on the store and branches that reach one collective from different lines.
# ranks: 3
# outcome: ok
from job import *

join(eager=True)
experts = dist.new_group([1, 2], group_desc="experts")
store = dist.distributed_c10d._get_default_store()
ready()
x = tensor(1)
if rank == 0:
    store.set("dataset_ready", "yes")
    dist.send(x, 2)
    dist.all_reduce(x)
else:
    store.wait(["dataset_ready"])
    steps(2, experts)
    if rank == 2:
        dist.recv(x, 0)
    dist.all_reduce(x)
dist.barrier()
dist.destroy_process_group()
