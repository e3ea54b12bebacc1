# Each rank makes only its own pair. Both pairs get one name, and ranks 1 and 3 both take the later id.
# torch: 2.10.0
# outcome: hang
# codes: init-incomplete
# suspects: 0 1 2 3
# mention: the same name
# never: firewall
import time

from job import *

start()
pair = dist.new_group([0, 1] if rank < 2 else [2, 3])  # reported
time.sleep(2 * (rank % 2))
steps(1, pair)
steps(1)
