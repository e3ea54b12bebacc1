"""Mistakes in making communicators: splits that only some ranks join, and ids that something earlier left."""

import shutil

import pytest

from harness import Job, Verdict, line_of

QUICK_REFUSAL = {"NCCL_SOCKET_RETRY_CNT": "2"}
OTHER_STORIES = ["firewall", "dmesg", "different orders"]


def line(words: str) -> str:
    return line_of("making", words)


def kind(verdict: Verdict) -> str:
    return str(verdict.errors[0]["details"]["kind"])


def start(job: Job, ranks: int, *words: str) -> None:
    job.start_ranks(ranks, job.build("making"), *words, env=QUICK_REFUSAL)
    job.wait_ready(ranks)


def run_earlier(job: Job) -> None:
    job.start_ranks(2, job.build("making"), "file")
    job.expect_healthy(2)
    for file in job.folder.glob("ready.*"):
        file.unlink()


@pytest.mark.parametrize("ending", ["go-on", "leave"])
def test_a_split_that_two_ranks_skip(new_job, ending):
    job = new_job()
    start(job, 4, "skipped-split", ending)
    mention = [line("the pair's split"), "NCCL_SPLIT_NOCOLOR"]
    verdict = job.expect_hang("init-incomplete", [2, 3], mention=mention, never=OTHER_STORIES)
    assert kind(verdict) == "split-not-joined"


def test_a_split_too_many(new_job):
    job = new_job()
    start(job, 3, "extra-split")
    mention = [line("the extra split"), line("the common split")]
    verdict = job.expect_hang("init-incomplete", [0], mention=mention, never=OTHER_STORIES)
    assert kind(verdict) == "splits-out-of-step"


@pytest.mark.parametrize(("traces", "origin"), [("kept", "earlier-run"), ("removed", "unknown-origin")])
def test_an_id_from_an_old_file(new_job, traces, origin):
    job = new_job()
    run_earlier(job)
    if traces == "removed":
        shutil.rmtree(job.traces)
    start(job, 2, "file", "late")
    job.wait_output("ncclCommInitRank.* gave")
    verdict = job.wait_verdict(
        lambda verdict: verdict.check_fault("stale-id", [1], waiting={"CommInitRank": [0], None: [1]})
    )
    verdict.check_text(["earlier run"], OTHER_STORIES)
    assert kind(verdict) == origin
    assert len(verdict.report["ranks"]) == 2
    assert len(verdict.report["runs"]) == (2 if traces == "kept" else 1)


def test_every_rank_reads_an_old_file(new_job):
    job = new_job()
    run_earlier(job)
    job.start_ranks(2, job.build("making"), "file", "reader", env=QUICK_REFUSAL)
    verdict = job.expect_ended("stale-id", [0, 1], waiting={None: [0, 1]}, never=[*OTHER_STORIES, "waiting"])
    assert kind(verdict) == "earlier-run"


def test_a_new_file_beside_an_old_one(new_job):
    job = new_job()
    run_earlier(job)
    job.start_ranks(2, job.build("making"), "file", "healthy")
    job.expect_healthy(2)


def test_the_id_of_a_destroyed_communicator(new_job):
    job = new_job()
    start(job, 2, "again")
    job.wait_output("ncclCommInitRank.* gave")
    job.expect_failure("stale-id", [1], mention=[line("the first world's end")], never=OTHER_STORIES)
    assert kind(job.diagnose()) == "made-again"


@pytest.mark.parametrize("mistake", ["skipped-split", "extra-split", "again"])
def test_healthy_twin(new_job, mistake):
    job = new_job()
    job.start_ranks(3, job.build("making"), mistake, "healthy")
    job.expect_healthy(3)
