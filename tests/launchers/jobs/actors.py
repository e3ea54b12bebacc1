"""actors.py LIBRARY FOLDER [healthy | exit]: three Ray actors, traced through their runtime environment.
Rank 1 never reaches an all-reduce, and no variable gives a rank away.

The driver leaves when the file give-up appears, or when an actor has died."""

import os
import sys
import time

import ray

SIZE = 3


@ray.remote(num_gpus=1, num_cpus=0)
class Trainer:
    def train(self, rank, words):
        import torch
        import torch.distributed as dist

        dist.init_process_group("nccl", "tcp://127.0.0.1:29500", rank=rank, world_size=SIZE)
        x = torch.ones(256).cuda()
        for step in range(4):
            if step == 3 and rank == 1 and "healthy" not in words:
                open("asleep", "w").close()
                while "exit" in words:
                    if os.path.exists("leave"):
                        sys.exit(3)
                    time.sleep(0.05)
                time.sleep(3600)  # the culprit
            dist.all_reduce(x)  # the others wait here
            x.cpu()
        dist.destroy_process_group()


library, folder = sys.argv[1:3]
preload = f"{library}:{os.environ['LD_PRELOAD']}"  # the second is the simulator
ray.init(
    address="local",
    num_cpus=1,
    num_gpus=SIZE,
    include_dashboard=False,
    object_store_memory=80 << 20,
    runtime_env={"env_vars": {"LD_PRELOAD": preload, "RANKTRACE_DIR": folder}},
)
trainers = [Trainer.remote() for _ in range(SIZE)]
results = [trainer.train.remote(rank, sys.argv) for rank, trainer in enumerate(trainers)]
while results and not os.path.exists("give-up"):
    done, results = ray.wait(results, timeout=0.2)
    try:
        ray.get(done)
    except ray.exceptions.RayActorError:
        break
ray.shutdown()
