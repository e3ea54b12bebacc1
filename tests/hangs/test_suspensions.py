"""A job that is suspended has not hung. A rank that is stopped alone is at fault, also once it is dead."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import NCCLS, RANKTRACE, wait_until
from harness.pytorch import start_torch

STALL = 2
LAUNCH = 'for r in 0 1 2; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=3 "$@" & done; wait'
KILLS = ["--kill-after", "0"]
FREEZER = Path("/sys/fs/cgroup/freezer")


def start(new_job, *words, tracer="run", options=(), stall=STALL):
    job = new_job(nccl=NCCLS[0], stall=stall, private=True, env={"CULPRIT": "1"})
    job.start("sh", "-c", LAUNCH, "sh", job.build("pace"), *words, tracer=tracer, options=options)
    job.wait_ready(3)
    return job


def ranks_of(job):
    return [job.rank_process(rank) for rank in range(3)]


@contextmanager
def all_stopped(job):
    stopped = job.machine.call("stop_all")
    yield
    job.machine.call("resume", stopped)


@contextmanager
def ranks_stopped(job):
    for rank in ranks_of(job):
        rank.send_signal(signal.SIGSTOP)
    yield
    for rank in ranks_of(job):
        rank.send_signal(signal.SIGCONT)


@contextmanager
def ranks_frozen(job):
    group = FREEZER / f"ranktrace-test-{os.getpid()}"

    def write(path, text):  # the pids are those of the job's machine
        assert job.run("sh", "-c", f"echo {text} >{path}").returncode == 0

    group.mkdir()
    try:
        for rank in ranks_of(job):
            write(group / "cgroup.procs", rank.pid)
        write(group / "freezer.state", "FROZEN")
        yield
    finally:
        (group / "freezer.state").write_text("THAWED")
        for pid in (group / "cgroup.procs").read_text().split():
            (FREEZER / "cgroup.procs").write_text(pid)
        group.rmdir()


@pytest.mark.parametrize(
    "suspended",
    [
        all_stopped,
        pytest.param(ranks_stopped, marks=pytest.mark.long),
        pytest.param(ranks_frozen, marks=pytest.mark.long),
    ],
)
def test_a_suspended_job_is_left_alone(new_job, suspended):
    if suspended is ranks_frozen and not os.access(FREEZER, os.W_OK):
        pytest.skip("needs root, and the freezer of cgroup v1")
    job = start(new_job, options=KILLS, stall=3)
    watch = job.spawn([RANKTRACE, "watch", "--exit-on-error", job.traces], {}, job.log, job.log)
    with suspended(job):
        time.sleep(5)
        (verdict := job.diagnose()).check_text([] if suspended is ranks_frozen else ["suspended"])
        assert verdict.errors == []
    assert job.diagnose().errors == []
    time.sleep(1)
    (job.folder / "go").touch()
    job.expect_healthy(3)
    assert watch.wait() == 0
    assert "hung" not in job.output
    lengths = [record["fields"]["length_ms"] for record in job.dump() if record["kind"] == "suspended"]
    assert sum(length > 4500 for length in lengths) == 3


@pytest.mark.slow
def test_a_hang_keeps_its_suspect_and_its_length(new_job):
    job = start(new_job, "hangs")
    began = time.monotonic()
    (job.folder / "go").touch()
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [1]))
    with all_stopped(job):
        time.sleep(5)
    verdict = job.expect_hang("rank-absent", [1], mention=[r"suspended for \d+s", "asleep"])
    assert STALL - 1 <= verdict.ranks[0]["waiting_in"]["seconds"] <= time.monotonic() - began - 4.5


@pytest.mark.slow
def test_the_countdown_of_kill_after_stands_still_too(new_job):
    job = start(new_job, "hangs", options=["--kill-after", "3"])
    (job.folder / "go").touch()
    job.wait_output("ends the job in")
    with ranks_stopped(job):
        time.sleep(4)
        assert "ends it now" not in job.output
    assert job.wait_end() == [124]


def kill_it(job):
    job.rank_process(1).send_signal(signal.SIGKILL)
    time.sleep(1.5)
    job.kill()


def cancel_all(job):
    """As a scheduler does."""
    with ranks_stopped(job):
        for rank in ranks_of(job):
            rank.send_signal(signal.SIGTERM)
    job.wait_end()


@pytest.mark.parametrize(
    ("tracer", "end"),
    [
        ("preload", kill_it),
        pytest.param("run", kill_it, marks=pytest.mark.slow),
        pytest.param("preload", cancel_all, marks=pytest.mark.long),
        pytest.param("run", cancel_all, marks=pytest.mark.long),
        pytest.param("preload", lambda job: job.kill(), marks=pytest.mark.long),
    ],
)
def test_a_stopped_rank_is_still_called_stopped_once_it_is_dead(new_job, tracer, end):
    def check(verdict):
        verdict.check_fault("rank-absent", [1], state="hung", mention=[r"rank 1 +stopped"], never=["issuing"])

    job = start(new_job, tracer=tracer)
    job.rank_process(1).send_signal(signal.SIGSTOP)
    job.wait_verdict(check)
    end(job)
    with job.explained():
        check(verdict := job.diagnose())
        verdict.check_text(never=["kill -CONT"])
        check(job.diagnose(elsewhere=True))


@pytest.mark.long
def test_kill_after_ends_a_stopped_rank_and_still_names_it(new_job):
    job = start(new_job, options=KILLS)
    job.rank_process(1).send_signal(signal.SIGSTOP)
    job.expect_ended("rank-absent", [1], state="hung", mention=[r"rank 1 +stopped"])


TIMES_OUT = """
import time
from job import *

backend = sys.argv[1]
join(backend)
x = tensor() if backend == "nccl" else torch.ones(8)
dist.all_reduce(x)
dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=8))
ready()
for _ in range(60 * rank):
    time.sleep(0.1)
dist.all_reduce(x)
wait(x)
"""


@pytest.mark.long
@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_no_rank_is_blamed_for_a_timeout_that_a_suspension_brings(new_job, backend):
    job = new_job(nccl=None, private=True, stall=30, env={"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "100"})
    start_torch(job, TIMES_OUT, backend, ranks=2)
    job.wait_ready(2)
    wait_until(lambda: job.diagnose().waiting_in(0), "rank 0 to wait")
    with all_stopped(job):
        time.sleep(9)
    verdict = job.expect_ended("rank-exited", [], state="failed", mention=["had been suspended for"])
    assert 8.4 <= verdict.errors[0]["details"]["suspended_seconds"] < 20  # it is known to half a second
