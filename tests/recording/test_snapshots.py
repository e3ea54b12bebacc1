"""Stall snapshots disturb nothing, and name a wait in a library that is not traced."""

import shutil

import pytest

from harness import NCCLS

BLOCKED_THREADS = {"nanosleep", "poll", "epoll_wait", "sem_wait", "sigtimedwait"}


def test_snapshots_interrupt_no_call(new_job):
    job = new_job(nccl=NCCLS[0], stall=0.2)
    (process,) = job.start_ranks(1, job.build("quiet_waits"))
    job.wait_ready(1)

    def stacks_taken():
        threads = [record["fields"] for record in job.dump("--call", "thread")]
        return BLOCKED_THREADS <= {thread["name"] for thread in threads if thread["native_site"]}

    job.wait_for(stacks_taken, "a stack of each blocked thread")
    (job.folder / "finish").touch()
    assert (process.wait(), job.output) == (0, "")


def start_mpi(new_job, *words):
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("Open MPI is missing: run scripts/setup --all")
    job = new_job(nccl=NCCLS[0], private=True)
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    for name, value in {"pml": "ob1", "btl": "self,vader", "oob_tcp_if_include": "lo"}.items():
        options += ["--mca", name, value]
    program = job.build("mpi_barrier", ["-l:libmpi.so.40"])
    job.start("mpirun.openmpi", *options, program, *words, env={"TMPDIR": "/dev/shm"})
    return job


@pytest.mark.slow
def test_a_wait_in_mpi_is_named_and_blamed_with_caution(new_job):
    job = start_mpi(new_job)
    job.wait_ready(2)
    verdict = job.expect_hang("rank-absent", [1], waiting={"AllReduce": [0]}, mention=["MPI_Barrier"])
    assert verdict.errors[0]["certainty"] == "possible"
    assert "MPI" in str(verdict.coverage["blind_spots"])


@pytest.mark.slow
def test_a_healthy_mpi_job(new_job):
    start_mpi(new_job, "healthy").expect_healthy(2)
