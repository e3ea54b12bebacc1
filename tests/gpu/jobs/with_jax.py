"""with_jax.py [healthy]: sums over the ranks in JAX, which finds CUDA and NCCL with dlsym. Rank 1 stops."""

import os
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
host, gpu = divmod(rank, int(os.environ["JOB_GPUS"]))
os.environ.update(NCCL_HOSTID=f"host-{host}", XLA_PYTHON_CLIENT_PREALLOCATE="false")
jax.distributed.initialize("127.0.0.1:29500", size, rank, [gpu], cluster_detection_method="deactivate")
total = jax.pmap(lambda x: jax.lax.psum(x, "ranks"), "ranks")
for step in range(5):
    if step == 3:
        Path(f"ready.{rank}").write_text(str(os.getpid()))
        if rank == 1 and "healthy" not in sys.argv:
            time.sleep(3600)
    assert total(jnp.ones((1, 1024))).addressable_data(0).sum() == 1024 * size
