"""failing_helper.py FAULT [THEN]: a helper of rank 1 fails, in a PyTorch job on Gloo.

The rank does not need a `logger`, a `tool`, a `full-disk` writer or an `orphan` that outlives it. It then
`raises` or `hangs` for a reason of its own, or ends well. It needs a `loader`, a `pool`, a `download` and a
`prefetcher`."""

import concurrent.futures
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import torch
import torch.distributed as dist

from job import join, rank, ready


def train() -> None:
    for _ in range(5):
        dist.all_reduce(torch.ones(8))


def crash() -> None:
    ctypes.string_at(16)  # the wild read


def fill_disk() -> None:
    os.posix_fallocate(os.open("/dev/shm/log", os.O_CREAT | os.O_WRONLY), 0, 1 << 40)


class Samples(torch.utils.data.Dataset[int]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> int:
        if index == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return index


def use_helper(fault: str) -> None:
    forking = multiprocessing.get_context("fork")
    if fault in ("logger", "full-disk"):
        forking.Process(target=crash if fault == "logger" else fill_disk).start()
        time.sleep(0.5)
        train()
    elif fault == "tool":
        train()
        subprocess.run(["sh", "-c", "kill -SEGV $$"], check=False)
    elif fault == "orphan":
        script = f"while kill -0 {os.getpid()}; do sleep 0.1; done 2>&-; touch orphaned; kill -SEGV $$"
        subprocess.run(["setsid", "-f", "sh", "-c", script], check=True)
        train()
    elif fault == "download":
        subprocess.run(["sh", "-c", "exit 22"], check=True)
    elif fault == "loader":
        list(torch.utils.data.DataLoader(Samples(), num_workers=1, multiprocessing_context=forking))
    elif fault == "pool":
        result = concurrent.futures.ProcessPoolExecutor(1, forking).submit(crash)
        time.sleep(0.5)
        train()
        result.result()
    elif fault == "prefetcher":
        batches = forking.Queue()
        forking.Process(target=crash).start()
        batches.get()


if __name__ == "__main__":
    join("gloo")
    train()
    ready()
    if rank == 1:
        use_helper(sys.argv[1])
        if "raises" in sys.argv:
            raise KeyError("labels")
        if "hangs" in sys.argv:
            time.sleep(3600)
    else:
        train()
    train()
    dist.destroy_process_group()
