# Each rank has a thread that has long waited for a message. It is no part of the hang.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
import threading
import time

from job import *

join()
control = dist.new_group(backend="gloo")
threading.Thread(target=dist.recv, args=[torch.ones(1), 1 - rank, control], daemon=True).start()
for _ in range(30):
    steps(1)
    time.sleep(0.1)
ready()
if rank == 1:
    time.sleep(3600)  # reported
steps(1)
