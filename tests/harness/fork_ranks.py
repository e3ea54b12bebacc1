"""fork_ranks.py COUNT SCRIPT [ARGUMENT...]: a launcher that imports PyTorch once and then forks the ranks.

Importing is most of what a small job costs. Like srun, this lets the other ranks run on when one fails.
"""

import ast
import importlib
import os
import runpy
import sys
from pathlib import Path

HEAVY = {"torch", "deepspeed", "transformers"}


def import_heavy_modules(script: Path) -> None:
    names = ["torch"]
    for node in ast.parse(script.read_text()).body:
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
    import_heavy_modules(script)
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
