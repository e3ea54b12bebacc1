# Rank 0 drops the store that it serves, while rank 1 still uses it, and opens another.
# ranks: 2
# torch: 2.10.0
# outcome: hang
# codes: connect-failed
# suspects: 0
# mention: hosted the store, and closed it
# never: firewall
from job import *

store = dist.TCPStore("127.0.0.1", 29500, size, rank == 0)
ready()
if rank == 0:
    store.wait(["asking"])
    del store
    dist.TCPStore("127.0.0.1", 29501, size, True)
store.set("asking", "")
store.get("answer")  # reported
