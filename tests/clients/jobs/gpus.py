"""Lets a job run on a machine with fewer GPUs than ranks."""

import os


def device_of(rank, device_count):
    """NCCL refuses two ranks on one GPU unless it takes them for different hosts."""
    if device_count == 1:
        os.environ["NCCL_HOSTID"] = f"host-{rank}"
    return rank % device_count
