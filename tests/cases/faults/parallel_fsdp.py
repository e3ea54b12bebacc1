# Under FSDP, rank 1 skips a layer, and so gathers other parameters than its peers.
# ranks: 3
# outcome: hang
# twin: ok
# codes: collective-mismatch
# suspects: 1
# waiting: AllGather 0 1 2
import torch._dynamo
from torch.distributed.fsdp import fully_shard

from job import *

join()
layers = [fully_shard(torch.nn.Sequential(*[torch.nn.Linear(12, 12) for _ in range(n)])) for n in (1, 2, 3)]
for step in range(3):
    x = tensor(12)
    if step == 2:
        ready()
    for layer in layers[::2] if step == 2 and at_fault(1) else layers:
        x = layer(x)  # reported
    x.sum().backward()
    wait(x)
dist.destroy_process_group()
