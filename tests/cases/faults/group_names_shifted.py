# Rank 2 skips a group that it is not in. Its later groups have the names of the others' earlier ones.
# ranks: 3
# torch: 2.10.0
# outcome: hang
# codes: init-incomplete
# suspects: 2
# mention: different numbers of groups
from job import *

start()
if rank != 2:
    dist.new_group([0, 1])  # reported
unused = dist.new_group()
used = dist.new_group()  # reported
steps(1, used)
