"""flight.py SCENE: four ranks that hang, and write their Flight Recorder dumps once the file "go" exists."""

import os
import sys
import threading
import time

import torch
import torch.distributed as dist

from job import join, rank, ready, steps, tensor, wait


def write_dumps() -> None:
    recorder = torch._C._distributed_c10d
    while not os.path.exists("go"):
        time.sleep(0.1)
    if sys.argv[1] == "gloo":
        pickled, text = recorder._dump_fr_trace(), recorder._dump_fr_trace_json()
    elif torch.__version__ < "2.15":
        pickled, text = recorder._dump_nccl_trace(), recorder._dump_nccl_trace_json()
    else:
        pickled, text = (
            recorder._dump_fr_trace(backend="nccl2"),
            recorder._dump_fr_trace_json(backend="nccl2"),
        )
    for name, dump in ((f"pickle/rank_{rank}", pickled), (f"json/rank_{rank}.json", text)):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        with open(name, "wb") as file:
            file.write(dump)
    os.mknod(f"dumped.{rank}")


def pass_along() -> None:
    """The ends of the chain make fewer batches than its middle."""
    for call, peer in ((dist.irecv, rank - 1), (dist.isend, rank + 1)):
        for work in dist.batch_isend_irecv([dist.P2POp(call, tensor(8), peer)]) if 0 <= peer < 4 else []:
            work.wait()
            torch.cuda.synchronize()


def healthy() -> None:
    """Every kind of call, with sizes that rightly differ between ranks."""
    x = tensor(8)
    dist.barrier()
    dist.broadcast(x, 1)
    dist.all_gather_into_tensor(tensor(32), x)
    dist.reduce_scatter_tensor(x, tensor(32))
    dist.all_to_all_single(tensor(10), tensor(4 * (rank + 1)), [1, 2, 3, 4], [rank + 1] * 4)
    dist.gather(x, [tensor(8) for _ in range(4)] if rank == 0 else None)
    dist.all_gather([tensor(count + 1) for count in range(4)], tensor(rank + 1))
    pass_along()
    with dist._coalescing_manager():
        for _ in range(2):
            dist.all_reduce(x)
    steps(1)
    ready()


def receive() -> None:
    """Rank 1 does not send again, so rank 2 cannot pass anything on to rank 3."""
    steps(1)
    pass_along()
    ready()
    if rank > 1:
        pass_along()


def exchange_with_all() -> None:
    peers = [peer for peer in range(4) if peer != rank]
    batch = [dist.P2POp(call, tensor(8), peer) for peer in peers for call in (dist.irecv, dist.isend)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    torch.cuda.synchronize()


def batch() -> None:
    """Taken one at a time, the operations of the others' batches would wait for each other."""
    steps(1)
    exchange_with_all()
    ready()
    if rank != 3:
        exchange_with_all()


def crossed() -> None:
    """Ranks 0 and 1 both receive before they send."""
    steps(1)
    if rank < 2:
        for call in (dist.recv, dist.send) if rank else (dist.send, dist.recv):
            call(tensor(8), 1 - rank)
    x = tensor(8)
    ready()
    if rank < 2:
        dist.recv(x, 1 - rank)
        dist.send(x, 1 - rank)


def sizes() -> None:
    steps(1)
    pass_along()
    ready()
    if rank < 2:
        dist.batch_isend_irecv(
            [dist.P2POp(dist.irecv if rank else dist.isend, tensor(7 if rank else 1024), 1 - rank)]
        )


def order() -> None:
    groups = [dist.new_group(), dist.new_group()]
    for group in groups:
        steps(1, group)
    ready()
    x = tensor()
    for group in reversed(groups) if rank == 1 else groups:
        dist.all_reduce(x, group=group)
    wait(x)


def count() -> None:
    steps(1)
    ready()
    dist.all_reduce(tensor(8 if rank == 2 else 16))


def gloo() -> None:
    dist.all_reduce(torch.ones(8))
    if rank < 2:
        (dist.recv if rank else dist.send)(torch.ones(8), 1 - rank)
    dist.barrier()
    ready()
    if rank != 3:
        dist.barrier()


threading.Thread(target=write_dumps, daemon=True).start()
join("gloo" if sys.argv[1] == "gloo" else "nccl")
globals()[sys.argv[1]]()
time.sleep(3600)
