"""kernels.py NAME [healthy]: faults that take a real kernel. Three ranks."""
# ruff: noqa: F403, F405

import ctypes
import time

from job import *

MINUTES = 6 * 10**11  # in GPU cycles


class Nowhere:
    __cuda_array_interface__ = {"shape": (1 << 30,), "typestr": "<f4", "version": 2}

    def __init__(self, start):
        self.__cuda_array_interface__["data"] = (start.data_ptr(), False)


def assertion(x):
    x[torch.tensor([len(x) if at_fault(1) else 0], device="cuda")] += 1
    steps(1)


def illegal_address(x):
    if at_fault(1):
        torch.as_tensor(Nowhere(x), device="cuda")[1 << 29 :].fill_(1)
    steps(1)


def out_of_memory(x):
    torch.empty(1 << (42 if at_fault(1) else 20), dtype=torch.uint8, device="cuda")
    steps(1)


def crash(x):
    if at_fault(1):
        ctypes.string_at(0)
    steps(1)


def exit(x):
    if at_fault(1):
        os._exit(3)
    steps(1)


def endless(x):
    torch.cuda._sleep(MINUTES if at_fault(1) else 1000)
    dist.all_reduce(x)
    wait(x)


def chain(x, block):
    """Rank 0 waits for rank 1, whose host `block`s behind its GPU, which waits for rank 2."""
    lower, upper = dist.new_group([0, 1]), dist.new_group([1, 2])
    for group in [upper] * (rank > 0) + [lower] * (rank < 2):
        steps(2, group)
    if at_fault(2):
        time.sleep(3600)
    if rank > 0:
        dist.all_reduce(x, group=upper)
    if rank == 1:
        block()
    if rank < 2:
        dist.all_reduce(x, group=lower)
    wait(x)


def full_queue(x):
    x.add_(1)
    chain(x, lambda: [x.add_(1) for _ in range(20000)])


def first_launch(x):
    chain(x, lambda: torch.special.i0e(x.half().cumsum(0).float()).sort())


def empty_cache(x):
    chain(x, lambda: (torch.empty(1 << 26, device="cuda").numel(), torch.cuda.empty_cache()))


def skipped_replay(x):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(x)
    for step in range(3):
        if step == 2 and at_fault(2):
            time.sleep(3600)
        graph.replay()
        wait(x)


start()
globals()[sys.argv[1]](tensor())
dist.destroy_process_group()
