# Two tensor-parallel pairs. Rank 3 holds up rank 2, and both hold up their data-parallel partners.
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 3
# waiting: AllReduce 0 1 2
# mention: mesh_tp
import time

import torch._dynamo
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from job import *

join()
mesh = dist.init_device_mesh("cuda", (2, 2), mesh_dim_names=("dp", "tp"))
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Linear(16, 8)).cuda()
parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
for step in range(3):
    if step == 2:
        ready()
        if at_fault(3):
            time.sleep(3600)  # reported
    loss = model(tensor(16).view(2, 8)).sum()  # reported
    loss.backward()
    steps(1, mesh.get_group("dp"))
dist.destroy_process_group()
