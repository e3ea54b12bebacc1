"""Traces from tests/pictures/made_up_job.c, and ranktrace outside any job's machine."""

import subprocess
from pathlib import Path

from harness import BUILD, PATIENCE, RANKTRACE


def made_up(folder: Path, ranks: int, steps: int, fault: str, culprit: int = 0) -> Path:
    words = [BUILD / "tests/pictures/made_up_job", folder / "traces", ranks, steps, fault, culprit]
    subprocess.run([str(word) for word in words], check=True, timeout=PATIENCE)
    return folder / "traces"


def attempt(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([RANKTRACE, *words], capture_output=True, text=True, timeout=PATIENCE)


def output_of(*words: str | Path) -> str:
    result = attempt(*words)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
