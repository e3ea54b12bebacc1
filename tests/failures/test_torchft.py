"""torchft on Gloo, with its own lighthouse: three replica groups, each a world under its own `run`."""

import signal

import pytest

from harness import DEPS, PATIENCE, ROOT, Process, wait_until

pytestmark = pytest.mark.long

BIN = DEPS / "torchft/bin"
REPLICA = ROOT / "tests/programs/replica.py"
LIGHTHOUSE = "127.0.0.1:29510"
ENV = {"TORCHFT_USE_OTEL": "false", "TORCHFT_LIGHTHOUSE": f"http://{LIGHTHOUSE}", "OMP_NUM_THREADS": "1"}


class Cluster:
    def __init__(self, new_job, ranks, env=None):
        if not (BIN / "torchft_lighthouse").exists():
            pytest.skip("torchft is missing: run scripts/setup --long")
        self.job = job = new_job(nccl=None, private=True, stall=8, env={**ENV, **(env or {})})
        self.ranks = ranks
        job.blame.allowed |= set(range(ranks))  # numbers repeat between worlds, so the tests go by pids
        options = ("--bind", LIGHTHOUSE, "--min_replicas", "1", "--join_timeout_ms", "1000")
        job.start(BIN / "torchft_lighthouse", *options, tracer=None)
        job.wait_output("listening")
        self.runs = [self.start(replica) for replica in range(3)]
        self.wait_for_quorum(3)

    def start(self, replica):
        torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
        command = (BIN / "python", *torchrun, f"--nproc-per-node={self.ranks}", REPLICA)
        return self.job.start(*command, env={"REPLICA": str(replica)})

    def wait_for_quorum(self, size):
        """Until replica group 0 has committed a step with that many."""
        file = self.job.folder / "quorum.0.0"
        file.unlink(missing_ok=True)
        wait_until(lambda: file.exists() and file.read_text() == str(size), f"{size} replicas", 2 * PATIENCE)

    def pid(self, replica, rank):
        return int((self.job.folder / f"pid.{replica}.{rank}").read_text())

    def lose_replica(self):
        self.victim = self.pid(1, self.ranks - 1)
        Process(self.job.machine, self.victim).send_signal(signal.SIGKILL)
        self.runs[1].wait()
        self.wait_for_quorum(2)

    def check(self, verdict, state, hung=None):
        """The death is the only note, and `hung` the only suspect of an error."""
        pids = {process["id"]: process["pid"] for process in verdict.report["processes"]}
        found = [
            (finding["severity"], finding["code"], [pids[each] for each in finding["processes"]])
            for finding in verdict.findings
        ]
        errors = [("error", "rank-absent", [hung])] if hung else []
        assert found == [*errors, ("note", "rank-killed", [self.victim])]
        assert verdict.state == state


def test_a_replica_group_dies_and_returns_and_the_job_ends_well(new_job):
    cluster = Cluster(new_job, ranks=2)
    job = cluster.job
    job.diagnose().check_text(["6 of 6 ranks"], ["also:", "runs:"])
    cluster.lose_replica()
    job.wait_verdict(lambda verdict: cluster.check(verdict, "running"))
    cluster.runs[1] = cluster.start(1)
    cluster.wait_for_quorum(3)
    job.wait_verdict(lambda verdict: cluster.check(verdict, "running"))
    (job.folder / "stop").touch()
    assert [run.wait() for run in cluster.runs] == [0, 0, 0]
    with job.explained():
        cluster.check(job.diagnose(), "ok")


@pytest.mark.parametrize(
    ("ranks", "place"), [(2, "before-reduce"), (2, "before-commit"), (1, "before-quorum")]
)
def test_a_later_hang(new_job, ranks, place):
    cluster = Cluster(new_job, ranks)
    cluster.lose_replica()
    (cluster.job.folder / f"{place}.2.{ranks - 1}").touch()
    cluster.job.wait_output("ranktrace: hung")
    sleeper = cluster.pid(2, ranks - 1)
    cluster.job.expect_standing(lambda verdict: cluster.check(verdict, "hung", sleeper))


def test_a_quorum_that_times_out_is_the_fault_of_who_stayed_away(new_job):
    cluster = Cluster(new_job, ranks=1, env={"TORCHFT_QUORUM_TIMEOUT_SEC": "20"})
    cluster.lose_replica()
    (cluster.job.folder / "before-quorum.2.0").touch()
    assert cluster.runs[0].wait() == 1
    cluster.job.wait_verdict(lambda verdict: cluster.check(verdict, "hung", cluster.pid(2, 0)))
