"""Starts a job's ranks, and lets them run on a machine with fewer GPUs than ranks."""

import multiprocessing
import os
import sys


def device_of(rank, device_count):
    """NCCL refuses two ranks on one GPU unless it takes them for different hosts."""
    if device_count == 1:
        os.environ["NCCL_HOSTID"] = f"host-{rank}"
    return rank % device_count


def run_ranks(train, size, unique_id):
    """Calls train(rank, unique_id) in a process for each rank, and exits with 1 if any fails."""
    spawn = multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=train, args=(rank, unique_id)) for rank in range(size)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
