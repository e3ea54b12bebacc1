# Gloo's timeout is a C++ exception, which must reach Python through the wrappers.
# ranks: 2
# outcome: hang
# output: caught .*Timed out waiting
# codes: rank-absent
# suspects: 1
import time

from job import *

join("gloo")
dist.barrier()
dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=3))
ready()
if rank == 1:
    time.sleep(3600)  # reported
try:
    dist.all_reduce(torch.ones(8))  # reported
except RuntimeError as error:
    sys.exit(f"caught {error}")
