# Rank 0 is slow, not dead: it is still writing a checkpoint.
# outcome: hang
# codes: rank-absent
# suspects: 0
# waiting: barrier 1 2 3
# mention: \bwr(it|ote)
# never: no (CPU or )?I/O
import time

from job import *

start()
if rank == 0:
    with open("checkpoint", "wb", buffering=0) as file:
        for _ in range(36000):
            file.write(bytes(100_000))
            time.sleep(0.1)
dist.barrier()  # reported
