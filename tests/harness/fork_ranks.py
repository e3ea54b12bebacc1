"""fork_ranks.py COUNT SCRIPT [ARGUMENT...]: a launcher that imports PyTorch once and then forks the ranks.

Importing is most of what a small job costs. Like srun, this lets the other ranks run on when one fails.
"""

import ast
import gc
import importlib
import os
import re
import runpy
import sys
from pathlib import Path

HEAVY = {"torch", "deepspeed", "transformers"}
# These import PyTorch's compiler at their first use, which takes as long as importing PyTorch.
USES_COMPILER = re.compile(
    r"torch\.optim|DistributedDataParallel|distributed\.(fsdp|tensor|pipelining)|megatron"
)


def import_heavy_modules(script: Path) -> None:
    source = script.read_text()
    names = ["torch", "torch._dynamo"] if USES_COMPILER.search(source) else ["torch"]
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module or "")
            if node.module == "transformers":  # it imports its parts only when they are asked for
                __import__(node.module, fromlist=[alias.name for alias in node.names])
    for name in names:
        if name.partition(".")[0] in HEAVY:
            importlib.import_module(name)


def main() -> int:
    count, sys.argv = int(sys.argv[1]), sys.argv[2:]
    script = Path(sys.argv[0]).resolve()
    sys.path[0] = str(script.parent)
    # Else the collector scans PyTorch's objects again and again, and each rank copies their pages for it.
    gc.disable()
    import_heavy_modules(script)
    gc.freeze()
    gc.enable()
    for rank in range(count):
        if os.fork() == 0:
            os.environ.setdefault("WORLD_SIZE", str(count))
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
            runpy.run_path(str(script), run_name="__main__")
            return 0
    statuses = [os.wait()[1] for _ in range(count)]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
