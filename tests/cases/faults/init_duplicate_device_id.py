# Every rank gives init_process_group the same device.
# ranks: 2
# env: NCCL_HOSTID=one-host
# outcome: fail
# output: ncclInvalidUsage|invalid usage
# codes: duplicate-gpu
# suspects: 0 1
# mention: device_id=torch.device
# never: set_device
from job import *

ready()
join(device=0, eager=True)
steps(1)
