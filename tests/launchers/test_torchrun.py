"""torchrun on two nodes, with one rank on each."""

import pytest
from launcher_jobs import TRAIN_PY, expect_one_hang, expect_silence, printed, torchrun, traced
from nodes import Nodes

from harness import line_of

pytestmark = pytest.mark.slow

ELASTIC = ["--rdzv-backend=c10d", "--rdzv-endpoint=node-0:29400", "--max-restarts=1"]
STORE_FOR_EACH_ATTEMPT = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}


def start(new_job, *words, elastic=False, env=None):
    nodes = Nodes(job := new_job(nccl=None, private=True, stall=3 if "asleep" in words else 600, env=env))
    for host in range(2):
        options = ELASTIC if elastic else [f"--node-rank={host}", "--master-addr=node-0"]
        nodes.submit(
            *nodes.on(host), *traced(job.traces), *torchrun("--nnodes=2", *options), TRAIN_PY, *words
        )
    return job


def check_first_attempt(job, verdict):
    first, _ = verdict.report["runs"]
    verdict.check_text([rf"--run {first['id']} failed: rank 1 raised an uncaught ValueError"])
    mention = [line_of(TRAIN_PY, "a bad batch"), "2 of 2 ranks"]
    job.diagnose("--run", first["id"], job.traces).check_fault("rank-exited", [1], mention=mention)


def test_a_hang(new_job):
    expect_one_hang(start(new_job, "asleep"), 2, TRAIN_PY)


def test_its_healthy_twin(new_job):
    expect_silence(start(new_job, "healthy"), 2)


def test_a_hang_after_a_restart(new_job):
    job = start(new_job, "flaky", "asleep", elastic=True, env=STORE_FOR_EACH_ATTEMPT)
    check_first_attempt(job, expect_one_hang(job, 2, TRAIN_PY))


def test_a_job_that_a_restart_heals(new_job):
    job = start(new_job, "flaky", "healthy", elastic=True, env=STORE_FOR_EACH_ATTEMPT)
    check_first_attempt(job, job.expect_healthy(2))
    assert printed(job) == []


def test_a_restart_that_finds_the_old_id_in_the_store(new_job):
    """Its twin is the test above, which follows the advice."""
    job = start(new_job, "flaky", "late", "healthy", elastic=True)
    for rank in range(2):  # the verdict comes without rank 0 too, but its row would appear later
        job.wait_for((job.folder / f"ready.{rank}").exists, "the second attempt")
    advice = "export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"
    check_first_attempt(job, job.expect_hang("stale-id", [], state="failed", mention=["rank 1 took", advice]))
