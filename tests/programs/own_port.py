"""Each rank looks for a free port by itself. own_port.py variable|url [healthy]"""

import os
import socket
import sys

import torch
import torch.distributed as dist

from job import rank, ready, size

port = int(os.environ["MASTER_PORT"])
if "healthy" not in sys.argv:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
ready()
if sys.argv[1] == "url":
    del os.environ["MASTER_PORT"]
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=size)
else:
    os.environ["MASTER_PORT"] = str(port)
    dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
dist.destroy_process_group()
