# Rank 0 sleeps before it hands out the last rank's key. Its threads wait for all the other keys, so that
# only the fifth one, which the wait graph does not follow in full, leads to it.
# ranks: 6
# outcome: hang
# codes: rank-absent
# suspects: 0
# mention: store key ./turn/5. is not set
# twin: ok
import threading
import time

from job import *


def listen(key):
    dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"])).wait([key])


join("gloo")
store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
dist.barrier()
listeners = [threading.Thread(target=listen, args=[f"turn/{each}"]) for each in range(1, 5) if rank == 0]
for listener in listeners:
    listener.start()
ready()
if at_fault(0):
    time.sleep(3600)  # reported
if rank:
    store.wait([f"turn/{rank}"])
store.set(f"turn/{(rank - 1) % size}", "go")
for listener in listeners:
    listener.join()
dist.barrier()
dist.destroy_process_group()
