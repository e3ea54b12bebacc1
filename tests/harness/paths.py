"""Where the product, its dependencies and the test programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RANKTRACE_BUILD", ROOT / "build")).resolve()
RANKTRACE = BUILD / "ranktrace"
LIBRARY = BUILD / "libranktrace.so"
DEPS = ROOT / ".deps"
CUDA = DEPS / "cuda"
C_JOBS = ROOT / "tests/programs"
SIMULATOR = ROOT / "tests/sim/run"


def nccl_folder(version: str) -> Path:
    return DEPS / f"nccl-{version}/nvidia/nccl"
