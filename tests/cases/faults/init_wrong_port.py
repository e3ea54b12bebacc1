# One rank dials a port on which nobody listens.
# launch: each
# outcome: hang
# codes: connect-failed
# suspects: 2
# mention: 29501
from job import *

if rank == 2:
    os.environ["MASTER_PORT"] = "29501"
ready()
join()
dist.barrier()
