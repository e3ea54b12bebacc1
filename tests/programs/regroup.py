"""regroup.py WAY [THEN]: rank 1 is killed, and the other ranks of a PyTorch job go on without it.

WAY is `shrink` (shrink_group), or a back end, on which they destroy the default group and make a smaller one.
With `replace` the new one is as large, and takes a process that is started with the word `spare`.
With `first` rank 0 is killed, and the store with it. With `groups` they make a second group each time.
Afterwards the last rank `hangs` or `raises`, or the job ends well."""

import contextlib
import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

from job import gpu, join, rank, ready, size, steps

way = sys.argv[1]
victim = 0 if "first" in sys.argv else 1


def train() -> None:
    if way != "gloo":
        steps()
        return
    for _ in range(20):
        dist.all_reduce(torch.ones(8))


def use_second_group() -> None:
    if "groups" in sys.argv:
        dist.barrier(dist.new_group(backend="gloo"))


def join_again() -> None:
    place, members = (rank, size) if "replace" in sys.argv else (rank - (rank > victim), size - 1)
    timeout = datetime.timedelta(seconds=600)
    store = dist.TCPStore("127.0.0.1", 29600, members, place == 0, timeout)
    dist.init_process_group(way, store=store, rank=place, world_size=members, timeout=timeout)
    use_second_group()


def lose_a_rank() -> None:
    join("gloo" if way == "gloo" else "nccl", eager=way == "shrink")
    use_second_group()
    train()
    if rank == victim:
        open("lost", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    while not os.path.exists("lost"):
        time.sleep(0.05)
    if way == "shrink":
        dist.shrink_group([victim], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        return
    if way == "gloo":
        with contextlib.suppress(RuntimeError):
            train()
        dist.destroy_process_group()
    else:
        dist.distributed_c10d._abort_process_group()
    join_again()


if "spare" in sys.argv:
    if way != "gloo":
        torch.cuda.set_device(gpu)
    join_again()
else:
    lose_a_rank()
train()
ready()
if rank == size - 1 and "hangs" in sys.argv:
    time.sleep(3600)  # the later hang
if rank == size - 1 and "raises" in sys.argv:
    raise KeyError("labels")
train()
dist.destroy_process_group()
