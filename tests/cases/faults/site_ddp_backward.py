# DDP all-reduces from a thread that has no Python frames. The user's line is that of backward().
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
import time

import torch._dynamo

from job import *

join()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 4).cuda())
for step in range(5):
    loss = model(tensor(16)).sum()
    if step == 4:
        ready()
        if rank == 1:
            time.sleep(3600)  # reported
    loss.backward()  # reported
    wait(loss)
