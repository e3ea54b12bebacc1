# A group is made by splitting, so it needs even the rank that is not in it.
# ranks: 3
# outcome: hang
# twin: ok
# codes: init-incomplete
# suspects: 2
# mention: a split of default_pg
import time

from job import *

join(eager=True)
steps(1)
ready()
if at_fault(2):
    time.sleep(3600)  # reported
dist.new_group([0, 1])  # reported
dist.barrier()
dist.destroy_process_group()
