# In a large world several ranks make NCCL's ids. The second of them is late, so rank 0 waits for an id too.
# env: TORCH_NCCL_RANKS_PER_ROOT=2
# outcome: hang
# twin: ok
# codes: init-incomplete
# suspects: 2
# mention: the creation of default_pg
import time

from job import *

store = dist.FileStore("store", size)
torch.cuda.set_device(device := torch.device("cuda", gpu))
ready()
if at_fault(2):
    time.sleep(3600)  # reported
dist.init_process_group("nccl", store=store, rank=rank, world_size=size, device_id=device)  # reported
steps(1)
dist.destroy_process_group()
