# One rank is stopped, so it cannot even take a snapshot of itself.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
# mention: stopped|SIGSTOP
# never: \b(died|dead|killed|crashed)\b
import signal

from job import *

start()
if rank == 1:
    os.kill(os.getpid(), signal.SIGSTOP)
steps(1)
