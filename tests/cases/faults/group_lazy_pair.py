# nccl-lazy makes a communicator at a pair's first send. Its lower rank never comes; 0 and 2 owe nothing.
# torch: newest
# outcome: hang
# twin: ok
# codes: init-incomplete
# suspects: 1
# mention: the creation of default_pg pair 1:3
import time

from job import *

join("nccl-lazy")
steps(1)
x = tensor()
ready()
if at_fault(1):
    time.sleep(3600)  # reported
if at_fault(2):
    time.sleep(3600)
if rank == 1:
    dist.send(x, 3)
if rank == 3:
    dist.recv(x, 1)  # reported
if at_fault(0):
    time.sleep(3600)
dist.barrier()
dist.destroy_process_group()
