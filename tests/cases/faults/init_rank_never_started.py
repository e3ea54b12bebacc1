# The world has four ranks and only three were launched.
# ranks: 3
# launch: each
# env: WORLD_SIZE=4
# outcome: hang
# codes: init-incomplete
# suspects: 3
from job import *

ready()
join()
dist.barrier()
