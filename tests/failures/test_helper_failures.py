"""A helper's failure matters only if its rank waits for it, or fails because of it."""

import pytest

from harness import ROOT, wait_until
from harness.pytorch import start_torch

pytestmark = pytest.mark.long

NO_HELPER = ["child", "SIGSEGV", "space"]


def start(new_job, words, stall=600):
    job = new_job(nccl=None, private=True, stall=stall)
    start_torch(job, ROOT / "tests/programs/failing_helper.py", *words.split(), ranks=2)
    return job


def test_a_job_whose_logger_crashed_is_healthy(new_job):
    assert start(new_job, "logger").expect_healthy(2).findings == []


@pytest.mark.parametrize("then", ["ends", "raises"])
def test_a_helper_that_crashes_after_its_rank_has_gone_changes_nothing(new_job, then):
    job = start(new_job, f"orphan {then}")
    wait_until((job.folder / "orphaned").exists, "the helper to outlive its rank")
    if then == "ends":
        assert job.expect_healthy(2).findings == []
    else:
        job.expect_ended("rank-exited", [1], mention=["KeyError"], never=NO_HELPER)


@pytest.mark.parametrize("helper", ["logger", "tool", "full-disk"])
def test_a_later_exception_is_the_ranks_own(new_job, helper):
    start(new_job, f"{helper} raises").expect_ended("rank-exited", [1], mention=["KeyError"], never=NO_HELPER)


@pytest.mark.parametrize("helper", ["logger", "full-disk"])
def test_a_later_hang_is_the_ranks_own(new_job, helper):
    (job := start(new_job, f"{helper} hangs", stall=2)).wait_ready(2)
    job.expect_hang("rank-absent", [1], mention=["asleep"], never=NO_HELPER)


@pytest.mark.parametrize(
    ("helper", "code", "mention"),
    [
        ("loader", "rank-killed", "lost a child process.*SIGKILL"),
        ("pool", "crash", "lost a child process.*SIGSEGV"),
        ("download", "rank-exited", r"its child \d+ exited with status 22"),
    ],
)
def test_a_rank_fails_because_of_its_helper(new_job, helper, code, mention):
    start(new_job, helper).expect_ended(code, [1], mention=[mention])


def test_a_rank_waits_for_a_dead_helper(new_job):
    (job := start(new_job, "prefetcher", stall=2)).wait_ready(2)
    job.expect_hang("rank-absent", [1], mention=[r"its child \d+ was killed by SIGSEGV"])
