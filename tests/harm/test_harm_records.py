"""No committed record is lost or torn, and a long life costs no more than a short one."""

import random
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest

from harness import BUILD, PATIENCE, ranktrace, wait_until
from harness.mock_jobs import DONE, counts, expect_line, records, run, started, with_mock

WEEK = 7 * 24 * 3600


def check_survivors(folder):
    """Returns whether the oldest records had been rotated away."""
    command = [BUILD / "tests/harm/survivors", folder / "traces", folder / "reached"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, f"{folder}: {result.stdout}"
    return result.stdout == "rotated\n"


@pytest.mark.parametrize(
    ("names", "deaths"),
    [
        ("KILL", 30),
        ("SEGV ABRT BUS TERM", 12),
        pytest.param("KILL", 70, marks=pytest.mark.slow),
        *[pytest.param("KILL", 100, marks=pytest.mark.long)] * 10,
        pytest.param("SEGV ABRT BUS ILL FPE TERM", 240, marks=pytest.mark.long),
    ],
)
def test_a_death_loses_and_tears_nothing(request, tmp_path, names, deaths):
    chance, rotations = random.Random(request.node.name), 0
    env = {"RANKTRACE_RING_MB": 0.5, "RANKTRACE_MAX_MB": 0.25, "RANKTRACE_STALL_SECONDS": 0.1}
    numbers = [signal.Signals[f"SIG{name}"] for name in names.split()]
    for death in range(deaths):
        folder, number = tmp_path / str(death), numbers[death % len(numbers)]
        command = [with_mock("work.c"), "be_killed", "reached", chance.randrange(20000)]
        with started(folder, *command, env=env) as job:
            expect_line(job, "ready")
            job.send_signal(number)
            assert job.wait(60) == -number
        rotations += check_survivors(folder)
        assert run(folder, with_mock("work.c"), "helper", 0).errors == ""  # folds the ring
        assert list((folder / "traces").glob("*.ring")) == []
        for file in (folder / "traces").iterdir():
            if f"-{job.pid}-" not in file.name:
                file.unlink()
        check_survivors(folder)
        shutil.rmtree(folder)
    assert rotations >= deaths // 10
    print(f"{rotations} of {deaths} had rotated")


@pytest.mark.parametrize(
    ("operations", "cap_mb"), [(200000, 0.25), pytest.param(100 * WEEK, 64, marks=pytest.mark.long)]
)
def test_a_long_run_stays_within_the_cap_and_gets_its_verdict(tmp_path, operations, cap_mb):
    traces, env = tmp_path / "traces", {"RANKTRACE_MAX_MB": cap_mb, "RANKTRACE_STALL_SECONDS": 0.5}
    with ExitStack() as stack:
        for rank in range(2):
            command = [with_mock("work.c"), "run_long_and_hang", rank, operations]
            job = started(tmp_path, *command, env=env | {"RANK": rank, "WORLD_SIZE": 2})
            expect_line(stack.enter_context(job), "ready", 3000)
        wait_until(lambda: ranktrace.diagnose(traces).state == "hung", "the hang")
    verdict = ranktrace.diagnose(traces)
    verdict.check_fault("rank-absent", [1], state="hung", waiting={"AllReduce": [0]})
    assert verdict.ranks[0]["waiting_in"]["seq"] == operations + 1
    assert verdict.coverage["records_lost"] == 0
    for old in (olds := list(traces.glob("*.old.rtrace"))):
        size = sum(path.stat().st_size for path in traces.glob(f"{old.name.split('.old.')[0]}*.rtrace"))
        assert size <= cap_mb * 2**20
        print(f"{size / 2**20:.1f} MiB")
    assert len(olds) == 2


def test_a_signal_handler_may_record_in_the_middle_of_a_record(tmp_path):
    outcome = run(tmp_path, with_mock("work.c"), "be_interrupted")
    steps, interruptions = map(int, outcome.output.split()[:2])
    verdict = ranktrace.diagnose(tmp_path / "traces")
    assert (verdict.ranks[0]["operations"], verdict.coverage["records_lost"]) == (steps, 0)
    assert len(records(tmp_path / "traces", "kill")) == interruptions


def test_polling_pushes_no_evidence_out(tmp_path):
    env = {"RANKTRACE_MAX_MB": 0.25, "RANKTRACE_RING_MB": 1}
    assert run(tmp_path, with_mock("work.c"), "keep_polling", 2000000, env=env) == DONE
    assert len(counts(tmp_path / "traces")) == 100
    assert len(records(tmp_path / "traces")) < 100000  # of 6,100,000 calls


def test_short_lived_threads_and_communicators_leak_nothing(tmp_path):
    env = {"RANKTRACE_RING_MB": 0.25, "RANKTRACE_STALL_SECONDS": 0.4}
    outcome = run(tmp_path, with_mock("work.c"), "churn", 9000, env=env)
    assert (outcome.status, outcome.errors) == (0, "")
    _, second, third = ([*map(int, line.split())] for line in outcome.output.splitlines()[:3])
    assert third[0] <= second[0] + 4, "mappings"
    assert third[1] == second[1], "descriptors"
    assert third[2] <= second[2] + 400, "kB"
    assert len(counts(tmp_path / "traces")) == 9000
    assert ranktrace.diagnose(tmp_path / "traces").coverage["records_lost"] == 0
