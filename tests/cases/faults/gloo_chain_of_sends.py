# Rank 0 holds up rank 1's receive, which holds up rank 2's, for which rank 3 waits in a send.
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 0
# waiting: Recv 1 2
# waiting: Send 3
import time

from job import *

join("gloo")
x = torch.ones(8)
for step in range(3):
    if step == 2:
        ready()
        if at_fault(0):
            time.sleep(3600)  # reported
    if rank in (1, 2):
        dist.recv(x, rank - 1)
    if rank != 2:
        dist.send(x, 2 if rank == 3 else rank + 1)
    else:
        dist.recv(x, 3)
dist.barrier()
dist.destroy_process_group()
