# The first rank of a group never makes it, so no record says who that is.
# ranks: 3
# outcome: hang
# codes: init-incomplete
# suspects: 1
import time

from job import *

join()
outer = dist.new_group([0, 2])
steps(1)
if rank != 1:
    steps(1, outer)
ready()
if rank == 1:
    time.sleep(3600)  # reported
pair = dist.new_group([1, 2])
if rank:
    steps(1, pair)
steps(1, outer)
