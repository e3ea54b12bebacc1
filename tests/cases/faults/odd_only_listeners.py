# Each rank has a thread that waits for a message, while the main threads are slow to start work.
# ranks: 2
# outcome: hang
# codes: deadlock
# suspects: 0 1
# mention: possibly
# mention: main thread of rank . is not on the cycle
import threading
import time

from job import *

join("gloo")
threading.Thread(target=dist.recv, args=[torch.ones(1), 1 - rank], daemon=True).start()
ready()
time.sleep(3600)
