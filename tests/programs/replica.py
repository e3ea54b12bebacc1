"""One worker of a torchft job on Gloo. REPLICA names its replica group, whose ranks share a default group.

It trains until the file `stop` appears. Once the file `PLACE.REPLICA.RANK` does, it sleeps at that place.
After each committed step it writes the number of replica groups in the quorum to `quorum.REPLICA.RANK`."""

import datetime
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torchft

replica, rank = os.environ["REPLICA"], os.environ["RANK"]
timeout = datetime.timedelta(seconds=600)
Path(f"pid.{replica}.{rank}").write_text(str(os.getpid()))
dist.init_process_group("gloo", timeout=timeout)
weights = torch.zeros(64)
manager = torchft.Manager(
    pg=torchft.ProcessGroupGloo(timeout),
    load_state_dict=lambda state: weights.copy_(state["weights"]),
    state_dict=lambda: {"weights": weights},
    min_replica_size=1,
    replica_id=f"replica_{replica}",
    hostname="127.0.0.1",
    timeout=timeout,
    quorum_timeout=timeout,
)


def hang_if_told(place: str) -> None:
    if Path(f"{place}.{replica}.{rank}").exists():
        time.sleep(3600)  # the later hang


stops = False
while not stops:
    hang_if_told("before-quorum")
    manager.start_quorum()
    gradient = torch.ones(64)
    gradient[0] = Path("stop").exists()
    dist.all_reduce(gradient)  # within the replica group
    hang_if_told("before-reduce")
    manager.allreduce(gradient).wait()  # between replica groups
    hang_if_told("before-commit")
    if manager.should_commit():
        weights += gradient
        stops = bool(gradient[0])
        Path(f"quorum.{replica}.{rank}").write_text(str(manager.num_participants()))
    time.sleep(0.05)
manager.shutdown()
dist.destroy_process_group()
