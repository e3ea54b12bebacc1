"""Fatal signals: what is recorded, and that the program cannot tell."""

import resource
import signal
import struct
from pathlib import Path

import pytest

from harness import LIBRARY, line_of

WILD_ADDRESS = 0x18
OVERFLOWED, HANDLED = 1, 2


def run_both(job, arguments):
    """Runs crash.c untraced and traced, requires the same of both, and returns the status."""
    command = [job.build("crash", link=False), *arguments.split()]
    plain = job.run(*command)
    traced = job.run(*command, env={"LD_PRELOAD": str(LIBRARY), "RANKTRACE_DIR": str(job.traces)})
    assert (traced.returncode, traced.stdout, traced.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    return traced.returncode


def native_functions(records, site):
    fields = {kind: [r["fields"] for r in records if r["kind"] == kind] for kind in ("site", "frame")}
    names = {frame["frame"]: frame["function"] for frame in fields["frame"]}
    return [names.get(frame) for each in fields["site"] if each["site"] == site for frame in each["more"]]


@pytest.mark.parametrize(
    ("arguments", "status", "number", "flags"),
    [
        ("segv", -signal.SIGSEGV, signal.SIGSEGV, 0),
        ("segv socket thread", -signal.SIGSEGV, signal.SIGSEGV, 0),
        ("segv handler raise", -signal.SIGSEGV, signal.SIGSEGV, HANDLED),
        ("segv handler raise nodefer own-stack", -signal.SIGSEGV, signal.SIGSEGV, HANDLED),
        ("segv handler kill", -signal.SIGSEGV, signal.SIGSEGV, HANDLED),
        ("segv handler reset", -signal.SIGSEGV, signal.SIGSEGV, HANDLED),
        ("segv handler once", -signal.SIGSEGV, signal.SIGSEGV, HANDLED),
        ("segv handler exit", 70, signal.SIGSEGV, HANDLED),
        ("segv handler aborts", -signal.SIGABRT, signal.SIGSEGV, HANDLED),
        ("segv handler jump-then-abort", -signal.SIGABRT, signal.SIGABRT, 0),
        ("abort", -signal.SIGABRT, signal.SIGABRT, 0),
        ("abort handler", -signal.SIGABRT, signal.SIGABRT, HANDLED),
        ("divide", -signal.SIGFPE, signal.SIGFPE, 0),
        ("trap", -signal.SIGILL, signal.SIGILL, 0),
        ("overflow", -signal.SIGSEGV, signal.SIGSEGV, OVERFLOWED),
        ("overflow socket thread", -signal.SIGSEGV, signal.SIGSEGV, OVERFLOWED),
        ("overflow handler raise own-stack", -signal.SIGSEGV, signal.SIGSEGV, OVERFLOWED | HANDLED),
    ],
)
def test_the_first_fault_is_recorded_and_the_ending_is_unchanged(new_job, arguments, status, number, flags):
    job = new_job()
    assert run_both(job, arguments) == status
    records = job.dump()
    fields = [record["fields"] for record in records if record["kind"] == "fatal-signal"][-1]
    assert (fields["number"], fields["flags"]) == (number, flags)
    functions = native_functions(records, fields["native_site"])
    if flags & OVERFLOWED:
        assert functions[:50] == ["recurse"] * 50
    elif number == signal.SIGSEGV:
        assert (fields["address"], functions[0]) == (WILD_ADDRESS, "misbehave")
    if "thread" not in arguments and not flags & OVERFLOWED:
        assert "main" in functions
    assert [path.suffix for path in job.traces.iterdir()] == [".rtrace"]


@pytest.mark.parametrize(
    "arguments", ["segv handler jump", "guard handler repair", "raise-abort handler", "inspect"]
)
def test_a_signal_that_is_survived_leaves_no_file(new_job, arguments):
    job = new_job()
    assert run_both(job, arguments) == 0
    assert not job.traces.exists()


@pytest.mark.slow
def test_a_report_that_is_stuck_does_not_keep_the_process_alive(new_job):
    assert run_both(new_job(), "divide locked") == -signal.SIGFPE


def test_signals_can_be_left_alone(new_job):
    job = new_job(env={"RANKTRACE_DISABLE": "signals"})
    assert job.start(job.build("crash", link=False), "segv", tracer="preload").wait() == -signal.SIGSEGV
    assert not job.traces.exists()


def core_signal(core):
    """The number, code and address in the core's NT_SIGINFO note."""
    data = core.read_bytes()
    return struct.unpack_from("<i4xi4xQ", data, data.index(b"IGISCORE") + 12)


@pytest.mark.parametrize("arguments", ["segv", "segv handler reset", "divide", "abort"])
def test_the_core_dump_shows_the_same_signal(new_job, arguments):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if "/" in pattern or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        pytest.skip("cores are not written to the current folder")
    job, seen = new_job(), []
    for tracer in (None, "preload"):
        command = ["prlimit", "--core=unlimited:", job.build("crash", link=False), *arguments.split()]
        job.start(*command, tracer=tracer).wait()
        (core,) = job.folder.glob("core*")
        seen.append(core_signal(core)[: 3 if "segv" in arguments else 2])
        core.unlink()
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("segv", ["SIGSEGV", "0x18", line_of("crash", "the wild store")]),
        ("overflow", ["stack overflow", "recurse", "ulimit -s"]),
        ("short", ["SIGBUS", "dataset", "beyond the end"]),
    ],
)
def test_a_lone_process_that_crashes_is_explained(new_job, arguments, mention):
    job = new_job()
    job.start(job.build("crash", link=False), arguments)
    job.expect_ended("crash", [], state="failed", mention=mention, never=["shm-size"])


def test_a_bus_error_in_a_full_filesystem_is_explained_as_that(new_job):
    job = new_job(shm="1m")
    job.start(job.build("crash", link=False), "full")
    mention = ["SIGBUS", "/dev/shm/batch", "1 MiB", "shm-size"]
    job.expect_ended("crash", [], state="failed", mention=mention)


def test_a_filesystem_with_room_gives_no_bus_error(new_job):
    job = new_job(shm="16m")
    assert run_both(job, "full") == 0
