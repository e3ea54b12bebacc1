# Rank 1 waits for a key of the user's own, which rank 0 would set only after an all-reduce.
# The trace cannot know who was to set it, so rank 1 is absent, and the key is named.
# ranks: 2
# outcome: hang
# codes: rank-absent deadlock
# suspects: 1
# also: 0
# waiting: AllReduce 0
# mention: dataset_ready
# never: waits in the wait
from job import *

start()
store = dist.distributed_c10d._get_default_store()
if rank == 1:
    store.wait(["dataset_ready"])  # reported
steps(1)
store.set("dataset_ready", "yes")
