# One rank computes without end, in C code that never lets go of the GIL.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
# mention: comput|busy
# never: no CPU|SIGSTOP
import itertools

from job import *

start()
if rank == 1:
    sum(itertools.repeat(0))  # reported
steps(1)
