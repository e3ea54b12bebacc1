# An all-reduce of one float looks like PyTorch's barrier, and is none.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
# never: barrier #22
import time

from job import *

start()
dist.barrier()
loss = tensor(1)
if rank == 1:
    time.sleep(3600)
dist.all_reduce(loss)  # reported
torch.cuda.current_stream().synchronize()
