"""The frame reader against Python's own view of its stacks."""

from pathlib import Path

import pytest
from interpreters import HERE, PROBE, every_python, output

SCENARIOS = HERE / "scenarios.py"


@every_python
@pytest.mark.parametrize(
    "scenario",
    [
        "calls",
        "generators",
        "incomplete_frames",
        "line_tables",
        "names",
        "limits",
        "stale_frames",
        "bad_pointers",
        "all_threads",
        "after_fork",
        "without_process_vm_readv",
        "busy_thread",
        "churn",
        "refusals",
    ],
)
def test_scenario(python: Path, scenario: str) -> None:
    assert output(python, SCENARIOS, scenario) == ""


@every_python
def test_no_frames_before_initialisation(python: Path) -> None:
    printed = output(python, "-c", "pass", LD_PRELOAD=str(PROBE), PROBE_EARLY="1")
    assert printed == "status=2 main=0 threads=[] watching=0\n"


def test_program_without_python() -> None:
    printed = output(Path("/bin/true"), LD_PRELOAD=str(PROBE), PROBE_EARLY="1")
    assert printed == "status=0 main=0 threads=[] watching=0\n"


@every_python
def test_no_frames_after_finalisation(python: Path) -> None:
    # glibc then overwrites what it frees, so a thread state that is used too late shows.
    printed = output(python, SCENARIOS, "finalisation", MALLOC_PERTURB_="165")
    assert printed == "daemon=0 main=0 threads=[]\n"


@every_python
def test_capture_is_cheap(python: Path) -> None:
    # Loose enough for an unoptimised build, but not for a system call on each frame.
    assert float(output(python, SCENARIOS, "cost")) < 30 * 250
