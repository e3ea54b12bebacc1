# One rank broadcasts while the others all-reduce, over Gloo.
# ranks: 3
# outcome: hang
# codes: collective-mismatch
# suspects: 1
# waiting: AllReduce 0 2
# mention: Broadcast
from job import *

join("gloo")
x = torch.ones(8)
dist.all_reduce(x)
ready()
if rank == 1:
    dist.broadcast(x, 0)  # reported
dist.all_reduce(x)  # reported
