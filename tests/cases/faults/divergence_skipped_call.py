# Rank 2 skips one all-reduce. Its next ones pair up with its peers' earlier ones, until the kinds differ.
# ranks: 3
# outcome: hang
# codes: collective-mismatch
# suspects: 2
from job import *

start()
x = tensor()
if rank != 2:
    dist.all_reduce(x)  # reported
for _ in range(4):
    dist.all_reduce(x)  # reported
dist.all_gather_into_tensor(tensor(1024 * size), x)  # reported
wait(x)
