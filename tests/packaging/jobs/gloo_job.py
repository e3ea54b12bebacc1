"""usage: gloo_job.py RANK hang|healthy. Rank 1 of 2 may miss a barrier."""

import sys
import time

import torch
import torch.distributed as dist

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=2)
total = torch.ones(7)
dist.all_reduce(total)
if rank == 0:
    dist.send(total, 1)
else:
    dist.recv(total.zero_(), 0)
assert total.sum() == 14
open("ready", "w").close()
while rank == 1 and sys.argv[2] == "hang":
    time.sleep(1)
dist.barrier()  # where rank 0 waits
dist.destroy_process_group()
