"""The interpreters to test in, and how to run a program in one beside the probe."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROBE = Path(os.environ.get("RANKTRACE_BUILD", ROOT / "build")).resolve() / "tests" / "libpython_probe.so"
VERSIONS = subprocess.check_output([HERE / "install-interpreters", "--list"], text=True, timeout=30).split()

every_python = pytest.mark.parametrize(
    "python",
    [
        pytest.param(Path("/usr/bin/python3"), id="system"),
        *(
            pytest.param(ROOT / f".deps/python-{version}/bin/python", id=version, marks=pytest.mark.slow)
            for version in VERSIONS
        ),
    ],
)


def require(path: Path, remedy: str) -> None:
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{path} is missing: {remedy}")


def run(python: Path, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    require(python, "run tests/python/install-interpreters")
    assert PROBE.exists(), "build with -DRANKTRACE_TESTS=ON, and set RANKTRACE_BUILD to the build folder"
    environment = {"PROBE_LIBRARY": str(PROBE), "PYTHONPATH": str(HERE), "PYTHONUTF8": "1", **variables}
    # Python 3.13t calls sched_yield thousands of times as it imports, which takes minutes on busy cores.
    # setsid gives it a scheduling group of its own, and a yield stays within the group.
    return subprocess.run(
        [python, "-B", *arguments],
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
        start_new_session=True,
    )


def output(python: Path, *arguments: str | Path, **variables: str) -> str:
    """What a program prints, which must succeed and be silent on stderr."""
    result = run(python, *arguments, **variables)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout
