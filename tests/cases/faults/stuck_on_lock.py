# One rank waits for a lock that is never released, beside a thread that only sleeps.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 0
# waiting: AllReduce 1
# mention: \block|blocked
# never: computing|\bwr(it|ote)
import threading
import time

from job import *

start()
lock = threading.Lock()
if rank == 0:
    lock.acquire()
    threading.Thread(target=time.sleep, args=[3600], daemon=True).start()
with lock:  # reported
    steps(1)
