"""Holds the frame reader against a CPython."""

import subprocess
from pathlib import Path

from interpreters import run
from layout import differences, free_threaded_differences
from releases import Result, version_number


def check_python(version: str, folder: Path, scratch: Path) -> Result:
    python = folder / "bin/python"
    if refusal := run(python, "-c", "import probe").stderr:
        return Result(
            "its frames cannot be read", [refusal.splitlines()[-1].removeprefix("AssertionError: ")]
        )
    try:
        lacks = differences(python, scratch)
        if version_number(f"{version}.0") >= 31400:
            lacks += [f"without the GIL: {line}" for line in free_threaded_differences(python, scratch)]
    except subprocess.CalledProcessError:
        lacks = ["a field that tests/python/layout.py names; see the compiler's message"]
    return Result("the layout differs" if lacks else "the layout of its frames is known", lacks)
