# A broadcast's root finishes alone, so the extra call never hangs.
# ranks: 3
# env: SIMGPU_EARLY=1
# outcome: ok
# codes: collective-mismatch
# suspects: 0
from job import *

start()
x = tensor()
dist.broadcast(x, 0)
if rank == 0:
    dist.broadcast(x, 0)  # reported
wait(x)
os._exit(0)
