# The ranks wait inside a back end that has no hooks. Whom they wait for cannot be known.
# ranks: 3
# outcome: hang
# codes: long-wait
# waiting: all_reduce 0 1
# mention: rank 2 waits for no other rank
# mention: unseen: .*back end has no hooks
import threading
import time

from job import *


class Other(dist.ProcessGroup):
    def allreduce(self, *arguments):
        threading.Event().wait()

    def getBackendName(self):
        return "other"


dist.Backend.register_backend("other", lambda store, rank, size, timeout: Other(rank, size), devices="cpu")
join("other")
ready()
if rank == 2:
    time.sleep(3600)  # reported
dist.all_reduce(torch.ones(8))
