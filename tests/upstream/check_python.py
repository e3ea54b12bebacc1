"""Holds the frame reader against a CPython."""

import subprocess
from pathlib import Path

from interpreters import run
from layout import differences
from releases import Result


def check_python(version: str, folder: Path, scratch: Path) -> Result:
    python = folder / "bin/python"
    if refusal := run(python, "-c", "import probe").stderr:
        return Result(
            "its frames cannot be read", [refusal.splitlines()[-1].removeprefix("AssertionError: ")]
        )
    try:
        lacks = differences(python, scratch)
    except subprocess.CalledProcessError:
        lacks = ["a field that tests/python/layout.py names; see the compiler's message"]
    return Result("the layout differs" if lacks else "the layout of its frames is known", lacks)
