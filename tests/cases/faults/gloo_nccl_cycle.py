# One rank is in a Gloo barrier and the other in an NCCL all-reduce.
# ranks: 2
# outcome: hang
# twin: ok
# codes: deadlock
# suspects: 0 1
# waiting: AllReduce 0
# waiting: barrier 1
from job import *

start()
hosts = dist.new_group(backend="gloo")
if at_fault(1):
    dist.barrier(hosts)  # reported
steps(1)
dist.barrier(hosts)
dist.destroy_process_group()
