"""A death that the survivors got past is a note, and hides nothing that comes later."""

import signal
import time

import pytest

from harness import ROOT, line_of
from harness.pytorch import start_torch, torch_python

REGROUP = ROOT / "tests/programs/regroup.py"
PATIENT = 600  # a stall time that no test reaches


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def notes(verdict):
    return [(each["code"], each["suspects"]) for each in verdict.findings if each["severity"] == "note"]


def start(job, words):
    """Until they have recovered, it is right to blame the ranks that fail."""
    job.blame.allowed |= {0} if "first" in words else {1, 2} if "twice" in words else {1}
    program = job.build("recovery")
    ranks = job.start_ranks(4, program, *words.split())
    if "replace" in words:
        ranks[1].wait()
        job.start_ranks(4, program, *words.split(), "spare", only=[1])
    return ranks


def start_under_one_run(job, words, *options):
    job.blame.allowed |= {1}
    script = 'for r in 0 1 2 3; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=4 "$@" & done; wait'
    return job.start("sh", "-c", script, "sh", job.build("recovery"), *words.split(), options=options)


def expect_ok(job, note):
    job.wait_end()
    with job.explained():
        verdict = job.accept(job.diagnose())
        assert (verdict.state, verdict.statuses, verdict.errors) == ("ok", [0, 0], [])
        assert notes(verdict) == [note]


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("shrink kill", ("rank-killed", [1])),
        long("shrink segv pending", ("crash", [1])),
        long("anew segv pending many", ("crash", [1])),
        long("anew exit first", ("rank-exited", [0])),
        long("anew kill twice", ("rank-killed", [1, 2])),
        long("replace kill pending", ("rank-killed", [1])),
        long("shrink freeze pending", ("rank-absent", [1])),
    ],
)
def test_a_later_hang_is_the_first_finding(new_job, words, note):
    start(job := new_job(), f"{words} hangs")
    job.wait_for((job.folder / "ready.3").exists, "the recovery")
    verdict = job.expect_hang("rank-absent", [3], mention=["went on without"])
    assert notes(verdict) == [note]


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("replace segv", "crash"),
        long("shrink kill", "rank-killed"),
        long("anew leave pending", "rank-exited"),
    ],
)
def test_a_job_that_then_ends_well_is_ok(new_job, words, code):
    start(job := new_job(stall=PATIENT), words)
    expect_ok(job, (code, [1]))


@pytest.mark.long
def test_a_later_crash_is_the_error(new_job):
    start(job := new_job(), "shrink kill twice crashes")
    job.expect_failure("crash", [3], mention=[line_of("recovery", "the wild store"), "ranks 1-2 died"])


@pytest.mark.long
def test_a_death_is_the_error_while_a_survivor_does_not_come_along(new_job):
    start(job := new_job(stall=PATIENT), "anew kill balks")
    job.wait_for((job.folder / "ready.3").exists, "rank 3 to stay away")
    job.expect_failure("rank-killed", [1], never=["went on without"])


def test_run_neither_announces_nor_kills_after_a_recovery(new_job):
    job = new_job(stall=2)
    run = start_under_one_run(job, "shrink kill pending goes-on", "--kill-after", "0.1")
    job.wait_ready(3)
    time.sleep(4)  # past the stall time, the snapshots and the countdown
    verdict = job.diagnose()
    assert (verdict.state, notes(verdict)) == ("running", [("rank-killed", [1])])
    (job.folder / "stop").touch()
    assert run.wait() == 0
    assert "ranktrace:" not in job.output


@pytest.mark.long
def test_kill_after_ends_a_later_hang(new_job):
    job = new_job(stall=3)
    assert start_under_one_run(job, "anew segv hangs", "--kill-after", "0.5").wait() == 124
    assert "ranktrace: failed" not in job.output
    job.expect_ended("rank-absent", [3], state="hung")


@pytest.mark.long
def test_run_takes_back_a_failure_and_reports_the_next(new_job):
    job = new_job(stall=8)
    job.blame.allowed |= {1}
    words = ("replace", "kill", "goes-on")
    ranks = job.start_ranks(4, job.build("recovery"), *words)
    ranks[1].wait()
    assert "failed: rank 1 died of SIGKILL" in job.output
    job.start_ranks(4, job.build("recovery"), *words, "spare", only=[1])
    job.wait_output("got past the failure")
    job.rank_process(3).send_signal(signal.SIGTERM)
    job.wait_output("failed: rank 3 died of SIGTERM")


def start_pytorch(job, words):
    job.blame.allowed |= {0 if "first" in words else 1}
    start_torch(job, REGROUP, *words.split(), ranks=4)
    if "replace" in words:
        job.wait_for((job.folder / "lost").exists, "the death")
        job.start_ranks(4, torch_python(), "train.py", *words.split(), "spare", only=[1])


@pytest.mark.long
@pytest.mark.parametrize(
    "words", ["shrink", "nccl", "nccl first groups", "gloo first", "gloo replace groups"]
)
def test_a_later_hang_in_pytorch(new_job, words):
    start_pytorch(job := new_job(nccl=None, private=True, stall=3), f"{words} hangs")
    job.wait_for((job.folder / "ready.3").exists, "the recovery")
    verdict = job.expect_hang("rank-absent", [3], waiting={"AllReduce": [2]})
    assert notes(verdict) == [("rank-killed", [0 if "first" in words else 1])]


@pytest.mark.long
@pytest.mark.parametrize("words", ["gloo", "nccl replace"])
def test_pytorch_ends_well_after_a_recovery(new_job, words):
    start_pytorch(job := new_job(nccl=None, private=True, stall=PATIENT), words)
    expect_ok(job, ("rank-killed", [1]))


@pytest.mark.long
def test_a_later_exception_in_pytorch(new_job):
    start_pytorch(job := new_job(nccl=None, private=True, stall=PATIENT), "gloo raises")
    job.expect_ended("rank-exited", [3], state="failed", mention=["KeyError", "went on without"])
