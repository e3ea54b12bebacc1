# Workers get their ranks as arguments, not from variables, and one is never started.
# ranks: 2
# launch: python
# outcome: hang
# codes: init-incomplete
# suspects: 2
import job
from job import *


def work(number):
    job.rank = number
    ready()
    dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=number, world_size=3)
    dist.barrier()


torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
