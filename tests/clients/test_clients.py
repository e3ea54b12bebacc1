"""Programs that reach NCCL through CuPy, nccl4py and mpi4py."""

import shutil
from pathlib import Path

import pytest

from harness import DEPS, NCCLS, line_of

pytestmark = pytest.mark.slow

JOBS = Path(__file__).with_name("jobs")
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"]
ON_LOOPBACK = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo"}


def start(new_job, script, *words, launcher=()):
    python = DEPS / "clients/bin/python"
    if not python.exists() or (launcher and not shutil.which(launcher[0])):
        pytest.skip("the clients are missing: run scripts/setup --all")
    job = new_job(nccl=NCCLS[-1], private=True, env={"TMPDIR": "/dev/shm", **ON_LOOPBACK})
    job.start(*launcher, python, script, *words)
    return job


def expect_rank_1_absent(job, script, mark, *mention):
    job.wait_output(r"\[rank-absent\]")
    lines = [
        line_of(script, mark),
        line_of(script, "all_reduce(" if "nccl4py" in script.name else "allReduce("),
    ]
    return job.expect_hang("rank-absent", [1], waiting={"AllReduce": [0, 2]}, mention=[*lines, *mention])


@pytest.mark.parametrize("client", ["cupy", "nccl4py"])
def test_a_sleeping_rank(new_job, client):
    script = JOBS / f"with_{client}.py"
    expect_rank_1_absent(start(new_job, script), script, "# the culprit", "3 of 3 ranks")


@pytest.mark.parametrize("client", ["cupy", "nccl4py"])
def test_its_healthy_twin(new_job, client):
    start(new_job, JOBS / f"with_{client}.py", "healthy").expect_healthy(3)


def test_a_rank_asleep_under_mpi4py(new_job):
    script = JOBS / "with_mpi4py.py"
    expect_rank_1_absent(start(new_job, script, "asleep", launcher=MPIRUN), script, "# asleep here")


def test_a_rank_in_mpi4py_s_barrier_is_blamed_with_caution(new_job):
    script = JOBS / "with_mpi4py.py"
    job = start(new_job, script, "barrier", launcher=MPIRUN)
    verdict = expect_rank_1_absent(job, script, "# too early", "MPI_Barrier")
    assert verdict.errors[0]["certainty"] == "possible"


def test_a_healthy_mpi4py_job(new_job):
    start(new_job, JOBS / "with_mpi4py.py", "healthy", launcher=MPIRUN).expect_healthy(3)
