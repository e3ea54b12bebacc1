# The store's own barrier, which waits without naming keys.
# torch: newest
# ranks: 3
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 1
# mention: store key '/?loaded' is not set
import time

from job import *

join()
store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
steps(1)
ready()
if at_fault(1):
    time.sleep(3600)  # reported
store.barrier("loaded", size)  # reported
dist.barrier()
dist.destroy_process_group()
