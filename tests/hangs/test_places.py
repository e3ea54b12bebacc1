"""Hosts whose traces are copied at different times, and ranks in sandboxes."""

import shutil
import signal
import time

import pytest

from harness import LIBRARY, NCCLS, RANKTRACE

# ---- Early copies ----


def start_on_two_hosts(new_job, *words, culprit=3):
    """Ranks 0 and 1 write to the folder node0, and the others to node1."""
    job = new_job(nccl=NCCLS[0], stall=2, private=True, env={"NCCL_HOSTID": "one", "CULPRIT": str(culprit)})
    script = 'n=node$((RANK / 2)); hostname $n; RANKTRACE_DIR=$n LD_PRELOAD=$0:$LD_PRELOAD exec "$@"'
    job.start_ranks(
        4, "unshare", "--uts", "sh", "-c", script, LIBRARY, job.build("pace"), *words, tracer=None
    )
    job.wait_ready(4)
    return job


def pack(job):
    job.ranktrace("pack", "-o", "early.rtpack", "node0")
    return job.folder / "early.rtpack"


def copy(job):
    return shutil.copytree(job.folder / "node0", job.folder / "early")


def copy_without_rings(job):
    return shutil.copytree(
        job.folder / "node0", job.folder / "early", ignore=shutil.ignore_patterns("*.ring")
    )


def gather_early(job, gather):
    time.sleep(1)
    early = gather(job)
    time.sleep(3)
    return [early, job.folder / "node1"]


@pytest.mark.parametrize(
    "gather",
    [
        copy,
        pytest.param(pack, marks=pytest.mark.long),
        pytest.param(copy_without_rings, marks=pytest.mark.long),
    ],
)
def test_an_early_copy_makes_no_suspect(new_job, gather):
    def check(verdict):
        verdict.check_fault("rank-absent", [3], mention=[r"ranks 0-1 \(node0\), whose records end early"])

    job = start_on_two_hosts(new_job, "hangs")
    paths = gather_early(job, gather)
    with job.explained():
        assert job.diagnose(*paths).errors == []
        (job.folder / "go").touch()
        job.wait_verdict(check, ask=lambda: job.diagnose(*paths))
        check(job.diagnose(*paths, elsewhere=True))
        job.kill()
        check(job.diagnose(*paths))
        job.diagnose(*paths, job.folder / "node0").check_fault("rank-absent", [3], never=["end early"])


@pytest.mark.long
@pytest.mark.parametrize("gather", [copy, pack])
def test_an_early_copy_of_a_healthy_job(new_job, gather):
    job = start_on_two_hosts(new_job)
    paths = gather_early(job, gather)
    (job.folder / "go").touch()
    assert job.wait_end() == [0] * 4
    assert job.diagnose(*paths).findings == []


@pytest.mark.long
def test_a_culprit_that_the_copy_does_not_show(new_job):
    job = start_on_two_hosts(new_job, "hangs", culprit=1)
    paths = gather_early(job, copy)
    (job.folder / "go").touch()
    verdict = job.wait_verdict(
        lambda seen: seen.check_fault("rank-absent", [0, 1], mention=["copy the traces again"]),
        ask=lambda: job.diagnose(*paths),
    )
    assert verdict.errors[0]["certainty"] == "possible"


# ---- Sandboxes ----

OWN_NAME = ["unshare", "--uts", "sh", "-c", 'hostname sandbox; exec "$@"', "sh"]
OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit', "sh"]
SANDBOXES = [
    pytest.param(OWN_NAME + OWN_PIDS, id="both"),
    pytest.param(OWN_NAME, id="name", marks=pytest.mark.long),
    pytest.param([word for word in OWN_PIDS if word != "--mount-proc"], id="no-proc", marks=pytest.mark.slow),
    pytest.param(OWN_PIDS, id="pids", marks=pytest.mark.long),
]


def start_in_sandboxes(new_job, sandbox, *words, options=("--kill-after", "0")):
    """Each rank has a host and a `run` of its own. Their sandboxes have one name, and the same pids."""
    job = new_job(
        nccl=NCCLS[0], stall=2, private=True, env={"NCCL_SHM_DISABLE": "1", "NCCL_P2P_DISABLE": "1"}
    )
    for rank in range(3):
        host = ["unshare", "--uts", "sh", "-c", f'hostname node{rank}; exec "$@"', "sh"]
        run = [RANKTRACE, "run", "-o", job.traces, *options, "--"]
        own = {"NCCL_HOSTID": f"node{rank}"}
        job.start_ranks(
            3, *host, *run, *sandbox, job.build("absent"), *words, only=[rank], env=own, tracer=None
        )
    return job


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_run_looks_after_its_ranks_in_a_sandbox(new_job, sandbox):
    job = start_in_sandboxes(new_job, sandbox, "asleep")
    assert job.wait_end() == [124] * 3
    assert job.output.count("[rank-absent]") == job.output.count("ends it now") == 1
    job.expect_ended("rank-absent", [2], state="hung", mention=[r"asleep .*sleep_forever"])
    assert list(job.traces.glob("*.ring")) == []


@pytest.mark.slow
def test_a_healthy_job_in_sandboxes(new_job):
    job = start_in_sandboxes(new_job, OWN_NAME + OWN_PIDS, "asleep", "healthy")
    job.expect_healthy(3)
    assert job.output == ""


@pytest.mark.slow
def test_run_sees_that_a_rank_in_a_sandbox_is_stopped(new_job):
    job = start_in_sandboxes(new_job, OWN_NAME + OWN_PIDS, "asleep", options=())
    job.wait_ready(3)
    for process in job.processes[2].descendants():
        if job.run("cat", f"/proc/{process.pid}/comm").stdout.startswith("absent"):
            process.send_signal(signal.SIGSTOP)
    job.expect_hang("rank-absent", [2], mention=["rank 2 is stopped"])
