# Rank 0 makes a group of its own, so its name for the next one differs from the others'.
# ranks: 3
# torch: newest 2.10.0
# outcome: hang
# codes: init-incomplete
# suspects: 0
# mention: different numbers of groups
# never: link|network
from job import *

join("gloo")
ready()
if rank == 0:
    dist.new_group([0])  # reported
dist.new_group()  # reported
