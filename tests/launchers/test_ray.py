"""Ray actors, traced through a runtime environment and with no `ranktrace run`."""

import pytest
from launched import JOBS

from harness import DEPS, LIBRARY, line_of, wait_until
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
    variables = {"PYTHONPATH": str(PACKAGES), "HOME": str(job.folder), **settings}
    job.start(torch_python(), ACTORS, LIBRARY, job.traces, *words, tracer=None, env=variables)
    return job


def wait_for_actors_to_end(job):
    assert job.wait_end() == [0]
    wait_until(lambda: len(job.dump("--call", "exit")) >= 3, "the actors' exits")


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
    job.expect_healthy(3).check_text(["ended by Ray while idle"], never=["status"])
