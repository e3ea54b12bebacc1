# Each rank waits for its neighbour's key before it sets its own.
# ranks: 2
# outcome: hang
# codes: deadlock
# suspects: 0 1
# mention: none of them is left to set one
# mention: shard/0
# mention: shard/1
# twin: ok
from job import *

start()
store = dist.distributed_c10d._get_default_store()
if not at_fault(0) and rank == 0:
    store.set("shard/0", "done")
store.wait([f"shard/{1 - rank}"])  # reported
store.set(f"shard/{rank}", "done")
steps(1)
dist.destroy_process_group()
