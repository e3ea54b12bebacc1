# Each call that Gloo has, with sizes that rightly differ between ranks.
# ranks: 2
# outcome: ok
from job import *

join("gloo")
ready()
x, both, parts = torch.ones(4), torch.ones(8), [torch.ones(4), torch.ones(4)]
dist.all_reduce(x)
dist.all_reduce(x.to_sparse())
dist.all_reduce_coalesced(parts)
dist.broadcast(x, 0)
dist.reduce(x, 1)
dist.all_gather(parts, x)
dist.all_gather_coalesced([[each] for each in parts], [x])
dist.all_gather_into_tensor(both, x)
dist.gather(x, parts if rank == 0 else None)
dist.scatter(x, parts if rank == 0 else None)
dist.reduce_scatter(x, parts)
dist.reduce_scatter_tensor(x, both)
dist.all_to_all_single(torch.ones(3), torch.ones(2 * rank + 2), [1, 2], [rank + 1] * 2)
dist.group.WORLD.allgather_into_tensor_coalesced([both], [x]).wait()
dist.group.WORLD.reduce_scatter_tensor_coalesced([x], [both]).wait()
for source, message in ((None, both), (0, x)):
    if rank == 0:
        dist.send(message, 1)
    else:
        dist.recv(message, source)
dist.monitored_barrier()
dist.barrier()
dist.destroy_process_group()
