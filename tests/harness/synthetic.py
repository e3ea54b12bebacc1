"""Traces from tests/programs/synthetic_job.c, and ranktrace outside any job's machine."""

import subprocess
from pathlib import Path

from harness import BUILD, PATIENCE, RANKTRACE


def synthetic_traces(folder: Path, ranks: int, steps: int, fault: str, culprit: int = 0) -> Path:
    words = [BUILD / "tests/programs/synthetic_job", folder / "traces", ranks, steps, fault, culprit]
    subprocess.run([str(word) for word in words], check=True, timeout=PATIENCE)
    return folder / "traces"


def attempt(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([RANKTRACE, *words], capture_output=True, text=True, timeout=PATIENCE)


def output_of(*words: str | Path) -> str:
    result = attempt(*words)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
