# No NCCL at all: each of two ranks receives before it sends.
# ranks: 2
# outcome: hang
# twin: ok
# codes: deadlock
# suspects: 0 1
# waiting: Recv 0 1
from job import *

join("gloo")
ready()
x, sends_first = torch.ones(8), rank == 1 and not at_fault(1)
if sends_first:
    dist.send(x, 1 - rank)
dist.recv(x, 1 - rank)  # reported
if not sends_first:
    dist.send(x, 1 - rank)
dist.destroy_process_group()
