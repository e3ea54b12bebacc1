# Both ranks receive first, each in a thread that the main one waits for.
# ranks: 2
# outcome: hang
# codes: deadlock
# suspects: 0 1
# never: possibly
import threading

from job import *

join("gloo")
receiver = threading.Thread(target=dist.recv, args=[torch.ones(1), 1 - rank])
receiver.start()
ready()
receiver.join()
