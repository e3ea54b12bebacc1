"""The traces of jobs that never ran, from tests/programs/synthetic_job.c."""

import subprocess
from pathlib import Path

from .paths import BUILD
from .waiting import PATIENCE


def synthetic_traces(folder: Path, ranks: int, steps: int, fault: str, culprit: int = 0) -> Path:
    words = [BUILD / "tests/programs/synthetic_job", folder / "traces", ranks, steps, fault, culprit]
    subprocess.run([str(word) for word in words], check=True, timeout=PATIENCE)
    return folder / "traces"
