# The middle stage of a pipeline never starts a step. The stages on both sides wait for it.
# On a GPU, rank 0's small sends finish alone, and it waits in its next receive.
# ranks: 3
# outcome: hang
# twin: ok
# codes: rank-absent
# suspects: 1
# waiting: Send|Recv 0
# waiting: Recv 2
# never: rank 1 has not reached \w+ #\d+ (from|to) rank 1
import time

import torch._dynamo
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

from job import *

join()
shape = torch.empty(2, 8, device="meta", requires_grad=True)
layer = torch.nn.Linear(8, 8).cuda()
given = shape if rank else shape.detach()
stage = PipelineStage(layer, rank, size, torch.device("cuda", gpu), input_args=given, output_args=shape)
schedule = Schedule1F1B(stage, n_microbatches=4, loss_fn=torch.nn.functional.mse_loss)
batch = tensor(64).view(8, 8)
for step in range(3):
    if step == 2:
        ready()
        if at_fault(1):
            time.sleep(3600)  # reported
    schedule.step(*[batch][: rank == 0], target=batch)  # reported
    torch.cuda.synchronize()
dist.destroy_process_group()
