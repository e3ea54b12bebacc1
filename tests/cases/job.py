"""What every case shares. Simulated kernels compute nothing, so data is made on the CPU and copied."""

import datetime
import gc
import os
import sys

import torch
import torch.distributed as dist

gc.freeze()  # scanning PyTorch's own objects at exit would take longer than most cases

rank = int(os.environ.get("RANK", 0))
size = int(os.environ.get("WORLD_SIZE", 1))
gpu = rank
if "JOB_GPUS" in os.environ:  # ranks that share a real GPU tell NCCL that they are on different hosts
    host, gpu = divmod(rank, int(os.environ["JOB_GPUS"]))
    os.environ.setdefault("NCCL_HOSTID", f"host-{host}")


def ready():
    """Tell the harness that this process is about to reach the case's point."""
    with open(f"partial.{rank}", "w") as file:
        file.write(str(os.getpid()))
    os.rename(f"partial.{rank}", f"ready.{rank}")


def at_fault(culprit):
    """Whether this rank is the one to make the planted mistake, which the healthy twin leaves out."""
    return rank == culprit and "healthy" not in sys.argv


def tensor(count=1024, dtype=torch.float32):
    return torch.ones(count, dtype=dtype).cuda()


def wait(x):
    """Read a result on the host, as logging a loss does."""
    return x.cpu()


def join(backend="nccl", device=None, eager=False):
    device = gpu if device is None else device
    if "nccl" in backend:
        torch.cuda.set_device(device)
    device_id = torch.device("cuda", device) if eager else None
    dist.init_process_group(backend, timeout=datetime.timedelta(seconds=600), device_id=device_id)


def steps(count=20, group=None):
    x = tensor()
    for _ in range(count):
        dist.all_reduce(x, group=group)
    wait(x)


def start():
    """Join the job and run some healthy steps."""
    join()
    steps()
    ready()
