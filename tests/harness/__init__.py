"""Runs jobs on the simulated GPUs under ranktrace, and checks the verdicts.

The fixture `new_job` makes a Job: a folder, and a simulated machine with its own network, PIDs and
/dev/shm. C jobs live in tests/programs and include job.h.

    def test_a_sleeping_rank(new_job):
        job = new_job(nccl="2.28.9", env={"SIMGPU_SPIN": "1"})
        job.start_ranks(4, job.build("absent"), "asleep")   # each under its own `ranktrace run`
        job.wait_ready(4)                                   # until all have called ready()
        job.expect_hang("rank-absent", [2], waiting={"AllReduce": [0, 1, 3]}, mention=[r"absent\\.c:\\d+"])

    def test_its_healthy_twin(new_job):
        job = new_job()
        job.start_ranks(4, job.build("absent"), "asleep", "healthy")
        job.expect_healthy(4)

    def test_a_plain_command(new_job):
        job = new_job()
        process = job.start("sh", "-c", "kill -SEGV $$", tracer="preload")
        assert process.wait() == -signal.SIGSEGV
        job.expect_ended("crash", [], state="failed")

    def test_a_command():
        assert "rank-absent" in ranktrace("diagnose", stored("absent").path, status=1).stdout

`ranktrace` runs here, and `job.ranktrace` on the job's machine. PyTorch jobs are started by harness.pytorch.

Every wait is for a condition, and gives up after PATIENCE seconds. A test's folder, under pytest's
--basetemp, holds the traces, the job's output and the last verdict.
"""

from .build import DEFAULT_NCCL, NCCLS, build_c, line_of
from .command import ANY_VERDICT, Ranktrace, ranktrace
from .job import Job, Process
from .paths import BUILD, DEPS, LIBRARY, RANKTRACE, ROOT
from .verdict import Verdict
from .waiting import PATIENCE, wait_until

__all__ = [
    "ANY_VERDICT",
    "BUILD",
    "DEFAULT_NCCL",
    "DEPS",
    "LIBRARY",
    "NCCLS",
    "PATIENCE",
    "RANKTRACE",
    "ROOT",
    "Job",
    "Process",
    "Ranktrace",
    "Verdict",
    "build_c",
    "line_of",
    "ranktrace",
    "wait_until",
]
