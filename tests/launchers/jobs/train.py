"""train.py [WORD...], under torchrun: four all-reduces.

asleep  the last rank sleeps before the fourth
flaky   in the first attempt, it raises there
late    in the second attempt, rank 0 never joins
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
has_failed = Path("failed-once").exists()
if has_failed and "late" in sys.argv:
    Path(f"ready.{rank}").touch()
    time.sleep(3600 if rank == 0 else 0)
torch.cuda.set_device(rank)  # the nodes share their simulated GPUs
dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
x = torch.ones(256).cuda()
for step in range(4):
    if step == 3 and rank == size - 1:
        if "flaky" in sys.argv and not has_failed:
            Path("failed-once").touch()
            raise ValueError("a bad batch")
        if "asleep" in sys.argv:
            time.sleep(3600)
    dist.all_reduce(x)  # the others wait here
    x.cpu()
# Between hosts, the simulated GPUs cannot finish a destroy_process_group.
dist.distributed_c10d._abort_process_group()
