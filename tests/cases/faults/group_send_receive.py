# Send and receive make a communicator of two, whose ranks 0 and 1 are the job's 1 and 2.
# ranks: 3
# outcome: hang
# codes: rank-absent
# suspects: 2
# waiting: Recv 1
# waiting: AllReduce 0
import time

from job import *

start()
x = tensor()
for step in range(3):
    if rank == 2:
        if step == 2:
            time.sleep(3600)  # reported
        dist.send(x, 1)
    if rank == 1:
        dist.recv(x, 2)  # reported
    steps(1)
