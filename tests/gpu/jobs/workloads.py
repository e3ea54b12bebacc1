"""workloads.py NAME: computes on the GPU with one family of libraries, and prints a digest of the results."""
# ruff: noqa: F403, F405

import hashlib
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

from job import *


def show(*tensors):
    data = b"".join(each.detach().float().cpu().numpy().tobytes() for each in tensors)
    assert all(each.isfinite().all() for each in tensors)
    os.write(1, f"result of rank {rank}: {hashlib.sha256(data).hexdigest()}\n".encode())


def train(model, shape):
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(rank)
    for _ in range(5):
        optimizer.zero_grad()
        loss = model(torch.randn(shape).pin_memory().cuda(non_blocking=True)).square().mean()
        loss.backward()
        optimizer.step()
    return loss


def layers():
    return torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 64)).cuda()


def convolutions():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.SyncBatchNorm(16), torch.nn.ReLU()).cuda()
    loss = train(torch.nn.parallel.DistributedDataParallel(model), (8, 3, 32, 32))
    square = torch.randn(64, 64, device="cuda")
    show(loss, *model.parameters(), torch.fft.rfft(square).abs(), torch.linalg.inv(square))


def sharded():
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(torch.nn.TransformerEncoderLayer(64, 4, 128, dropout=0).cuda())
    show(train(model, (16, 4, 64)), *(each.full_tensor() for each in model.parameters()))


def compiled():
    model = layers()
    show(train(torch.compile(torch.nn.parallel.DistributedDataParallel(model)), (8, 64)), *model.parameters())


def graphs():
    model, x = layers().requires_grad_(False), torch.randn(8, 64, device="cuda") + rank
    dist.all_reduce(model(x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
        dist.all_reduce(y)
    for _ in range(5):
        graph.replay()
        x.copy_(y)
    show(x)


def profiled():
    with torch.profiler.profile() as profile:
        loss = train(torch.nn.parallel.DistributedDataParallel(layers()), (8, 64))
    assert any("ncclDevKernel" in event.key for event in profile.key_averages())
    show(loss)


def objects():
    x, gathered = torch.arange(4.0 * size, device="cuda") + rank, [None] * size
    dist.all_gather_object(gathered, "x" * rank)
    assert gathered == ["x" * each for each in range(size)]
    dist.all_to_all_single(y := torch.empty_like(x), x)
    ring = [dist.P2POp(dist.isend, y, (rank + 1) % size), dist.P2POp(dist.irecv, x, (rank - 1) % size)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    dist.barrier()
    show(x)


torch.use_deterministic_algorithms(True, warn_only=True)
join(eager=True)
torch.manual_seed(0)
globals()[sys.argv[1]]()
dist.destroy_process_group()
