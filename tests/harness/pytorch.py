"""Starts PyTorch jobs. Make their Job with `nccl=None, private=True`, and mark the test `slow`.

job = new_job(nccl=None, private=True)
start_torch(job, SCRIPT, ranks=4)    # SCRIPT may use tests/cases/job.py: `from job import *`
"""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pytest

from .command import Word
from .job import Job, Tracer
from .paths import DEPS, ROOT

DEFAULT_TORCH = "2.16.0"
OLDER_TORCHES = ["2.10.0", "2.5.1"]  # only for tests that are marked `long`


def torch_python(version: str = DEFAULT_TORCH) -> Path:
    python = Path(os.environ.get("RANKTRACE_TEST_TORCH") or DEPS / f"torch-{version}/bin/python")
    if not python.exists():
        pytest.skip(f"PyTorch {version} is missing: run scripts/setup --all")
    return python


def start_torch(
    job: Job,
    source: Path | str,
    *arguments: Word,
    ranks: int,
    launch: str = "fork",
    version: str = DEFAULT_TORCH,
    env: Mapping[str, str] | None = None,
    untraced: Collection[int] = (),
    tracer: Tracer = "run",
    python: Path | None = None,
    options: Sequence[Word] = (),
) -> None:
    """Runs a file, or a program's text, as train.py in the job's folder.

    `launch` is "fork" (fork_ranks.py, the quickest), "torchrun", "each" (a `ranktrace run` for each rank that
    is not `untraced`) or "python" (one plain process)."""
    (job.folder / "train.py").write_text(source.read_text() if isinstance(source, Path) else source)
    shutil.copy(ROOT / "tests/cases/job.py", job.folder)
    python, script = python or torch_python(version), ("train.py", *arguments)
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"} if launch in ("fork", "each") else {}
    # A timeout leaves Flight Recorder's dumps in the cache folder.
    variables = {"OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(job.folder), **meeting, **(env or {})}
    if launch == "each":
        for rank in range(ranks):
            own = None if rank in untraced else tracer
            job.start_ranks(ranks, python, *script, only=[rank], env=variables, tracer=own)
        return
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launchers: dict[str, list[Word]] = {
        "fork": [Path(__file__).with_name("fork_ranks.py"), ranks],
        "torchrun": [*torchrun, f"--nproc-per-node={ranks}"],
        "python": [],
    }
    job.start(python, *launchers[launch], *script, env=variables, tracer=tracer, options=options)
