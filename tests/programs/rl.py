"""Reinforcement learning's shape: a trainer of two ranks and a server of two, with a group for weights.

rl.py BACKEND MAKER STORY. MAKER makes that group: `hand` (the back end's constructor) or `helper` (PyTorch's
private function, as several libraries do). It serves if its file is named serve.py."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _new_process_group_helper, _world

import job
from job import join, rank, ready

backend, maker, story = sys.argv[1:4]

serves = sys.argv[0] == "serve.py"
job.rank = int(os.environ["LOCAL_RANK"])
join(backend, device=job.rank)
values = torch.ones(1024).to("cuda" if backend == "nccl" else "cpu")


def step():
    dist.all_reduce(values)
    values.cpu()


def make_group():
    place = 1 + rank if serves else 0
    store = dist.TCPStore("127.0.0.1", 29700, 3, place == 0)
    if maker == "hand" and backend == "gloo":
        return dist.ProcessGroupGloo(store, place, 3)
    if maker == "hand":  # the newer back end takes the GPU with its rank's number, unless it is given one
        device = [values.device] if hasattr(dist.distributed_c10d, "_nccl2_device") else []
        return dist.ProcessGroupNCCL(store, place, 3, dist.ProcessGroupNCCL.Options(), *device)
    store = dist.PrefixStore("weights", store)
    dist.group.WORLD.bound_device_id = None  # else the new group would be split from this one
    timeout = dist.constants.default_pg_timeout
    group, _ = _new_process_group_helper(3, place, [], backend, store, group_name="weights", timeout=timeout)
    _world.pg_group_ranks[group] = {each: each for each in range(3)}
    return group


def sleep_if(condition):
    if condition:
        time.sleep(3600)


step()
ready()
sleep_if(story == "never-comes" and serves and rank == 1)
weights = make_group() if serves or rank == 0 else None
for update in range(3):
    sleep_if(story == "refuses-first" and serves and rank == 1)
    sleep_if(story == "refuses" and serves and rank == 1 and update == 2)
    sleep_if(story == "stuck" and not serves and rank == 1 and update == 2)
    while not serves and story == ("trains", None, "trains-on")[update]:
        step()
        time.sleep(0.05)
    if not serves:
        step()
    if weights is not None:
        weights.broadcast([values]).wait()
        values.cpu()
    if serves:
        step()
    sleep_if(story == "rests" and update == 1)
step()
dist.destroy_process_group()
