# One rank's loader worker never gives its batch.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
# mention: data loader
import time

from job import *


def collate(batch):
    time.sleep(3600 * rank)
    return batch


start()
for _ in torch.utils.data.DataLoader(range(2), num_workers=1, collate_fn=collate):  # reported
    steps(1)
