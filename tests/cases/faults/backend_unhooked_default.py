# The default group's back end has no hooks, and the variables are a launcher's. The hang is in a Gloo pair.
# launch: python
# env: SLURM_PROCID=0 SLURM_NTASKS=1
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 3
# waiting: barrier 2
# mention: unseen: .*back end has no hooks
import time

import torch.testing._internal.distributed.fake_pg

import job
from job import *


def work(number):
    job.rank = number
    dist.init_process_group(
        "fake", store=dist.TCPStore("127.0.0.1", 29500, 4, number == 0), rank=number, world_size=4
    )
    pairs = [dist.new_group(members, backend="gloo") for members in ([0, 1], [2, 3])]
    everyone = dist.new_group(backend="gloo")
    ready()
    if at_fault(3):
        time.sleep(3600)  # reported
    dist.barrier(pairs[number // 2])  # reported
    dist.barrier(everyone)


torch.multiprocessing.start_processes(work, nprocs=4, start_method="fork")
