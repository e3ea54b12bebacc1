"""Ray actors, traced through a runtime environment and with no `ranktrace run`."""

import signal

import pytest
from launcher_jobs import JOBS

from harness import DEPS, LIBRARY, Process, line_of, wait_until
from harness.pytorch import torch_python

pytestmark = pytest.mark.slow

ACTORS = JOBS / "actors.py"
PACKAGES = DEPS / "ray/site-packages"


def start(new_job, *words, stall):
    if not PACKAGES.exists():
        pytest.skip("Ray is missing: run scripts/setup --all")
    job = new_job(nccl=None, private=True, stall=stall)
    for family in ("-4", "-6"):  # Ray dials outside hosts, which it must not reach
        assert (
            job.run("sh", "-c", f"PATH=$PATH:/usr/sbin:/sbin ip {family} route && echo none").stdout
            == "none\n"
        )
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": "/dev/shm", "OMP_NUM_THREADS": "1"}
    settings["RAY_worker_niceness"] = "0"  # at Ray's 15, the tests that run beside this one starve the actors
    variables = {"PYTHONPATH": str(PACKAGES), "HOME": str(job.folder), **settings}
    job.start(torch_python(), ACTORS, LIBRARY, job.traces, *words, tracer=None, env=variables)
    return job


def wait_for_actors_to_end(job):
    assert job.wait_end() == [0]
    folders = [f"/proc/{process['pid']}" for process in job.diagnose().report["processes"]]
    wait_until(lambda: not job.run("ls", "-d", *folders).stdout, "the actors' ends")


def ranks_that_were_told(job):
    """The raylet's SIGKILL may come before an actor has exited, and even before it has taken the SIGTERM."""
    return {record["rank"] for kind in ("exit", "signal-received") for record in job.dump("--call", kind)}


def check_hang(verdict):
    mention = [line_of(ACTORS, "# the culprit"), line_of(ACTORS, "# the others"), "3 of 3 ranks"]
    verdict.check_fault("rank-absent", [1], state="hung", waiting={"AllReduce": [0, 2]}, mention=mention)


def test_a_hang_stays_one_when_ray_ends_the_actors(new_job):
    job = start(new_job, stall=2)
    job.wait_for((job.folder / "asleep").exists, "the planted hang")
    job.wait_verdict(check_hang)
    (job.folder / "give-up").touch()
    wait_for_actors_to_end(job)
    check_hang(job.diagnose())


def test_its_healthy_twin(new_job):
    job = start(new_job, "healthy", stall=600)
    wait_for_actors_to_end(job)
    if ranks_that_were_told(job) == {0, 1, 2}:
        job.expect_healthy(3).check_text(never=["status 1"])
    else:
        verdict = job.diagnose()
        assert (verdict.state, verdict.errors) == ("unknown", [])


def check_others_wait(verdict):
    assert [verdict.waiting_in(rank) for rank in range(3)] == ["AllReduce", None, "AllReduce"]


@pytest.mark.parametrize("how", ["exit", "kill"])
def test_the_survivors_of_a_dead_actor_are_not_blamed(new_job, how):
    """How much more can be said depends on Ray's races. test_failures_sweeps.py plants each outcome."""
    job = start(new_job, how, stall=600)
    job.wait_for((job.folder / "asleep").exists, "the culprit")
    verdict = job.wait_verdict(check_others_wait)
    if how == "exit":
        (job.folder / "leave").touch()
    else:
        pids = {process["id"]: process["pid"] for process in verdict.report["processes"]}
        Process(job.machine, pids[verdict.ranks[1]["process"]]).send_signal(signal.SIGKILL)
    wait_for_actors_to_end(job)
    with job.explained():
        verdict = job.diagnose()
        assert verdict.state in {"failed", "unknown"}
        firm = [error for error in verdict.errors if error["certainty"] != "possible"]
        assert {rank for error in firm for rank in error["suspects"]} <= {1}
