"""A launcher that is not traced ends the ranks. Here that is the harness, which is also their parent."""

import signal
import sys

import pytest

from harness import LIBRARY, ROOT, wait_until

PATIENT = 600
LAUNCH = ROOT / "tests/programs/launch.py"
RAY = {"RAY_JOB_ID": "01000000"}
SIGNALS = {"quiet": signal.SIGUSR2, "leave": signal.SIGUSR2, "killed": signal.SIGKILL}
# How the raylet's race with its workers can come out, as long as it leaves a record.
OTHER_RACES = ["quiet thread quiet", "linger linger linger", "quiet clean quiet"]
BY_RAY = ["quiet quiet quiet", "thread main linger"]
BY_RAY += [pytest.param(ways, marks=pytest.mark.slow) for ways in OTHER_RACES]
SURVIVORS = pytest.mark.parametrize(
    ("ways", "env"),
    [("main killed main", {}), ("quiet killed thread", RAY), ("linger killed linger", RAY)],
    ids=["any", "ray", "ray-with-sigkill"],
)


class Swept:
    """Three ranks of swept.c."""

    def __init__(self, new_job, ways, env, *words, stall=PATIENT):
        self.job, self.ways = new_job(stall=stall), ways.split()
        command = [self.job.build("swept"), *words, *self.ways]
        self.ranks = self.job.start_ranks(3, *command, env=env, tracer="preload")
        self.job.wait_ready(3)
        if "idle" not in words:
            self.let_others_wait(0)

    def let_others_wait(self, seconds, ranks=(0, 2)):
        """By their own records."""

        def waited(verdict):
            assert [verdict.waiting_in(rank) for rank in ranks] == ["AllReduce"] * len(ranks)
            return min(verdict.ranks[rank]["waiting_in"]["seconds"] for rank in ranks)

        began = waited(self.job.wait_verdict(waited))
        wait_until(lambda: waited(self.job.diagnose()) >= began + seconds, "the others' heartbeats")

    def end(self, *ranks):
        ranks = ranks or range(3)
        for rank in ranks:
            self.ranks[rank].send_signal(SIGNALS.get(self.ways[rank], signal.SIGTERM))
        for rank in ranks:
            if self.ways[rank] == "linger":
                wait_until((self.job.folder / f"asked.{rank}").exists, "the handler")
                self.ranks[rank].send_signal(signal.SIGKILL)
        for rank in ranks:
            self.ranks[rank].wait()


def certainty(verdict):
    return verdict.errors[0]["certainty"]


@SURVIVORS
def test_a_rank_that_vanished_first_is_the_cause_of_the_others_end(new_job, ways, env):
    swept = Swept(new_job, ways, env)
    swept.end(1)
    swept.let_others_wait(3.5)
    swept.end(0, 2)
    mention = ["rank 1 vanished before the others were ended", "ranks 0,2 ended afterwards"]
    assert certainty(swept.job.expect_ended("rank-killed", [1], mention=mention)) == "likely"
    swept.job.diagnose(elsewhere=True).check_fault("rank-killed", [1])


@SURVIVORS
def test_a_rank_that_vanished_at_the_same_time_is_possibly_the_cause(new_job, ways, env):
    swept = Swept(new_job, ways, env)
    swept.end(1, 0, 2)
    verdict = swept.job.expect_ended("rank-killed", [1], mention=["nothing shows which came first"])
    assert certainty(verdict) == "possible"


def test_the_only_rank_with_a_handler_is_not_blamed_with_confidence(new_job):
    swept = Swept(new_job, "main default default", {})
    swept.end(1, 2)
    swept.end(0)
    verdict = swept.job.expect_ended("rank-killed", [0], mention=["may have been ended at once"])
    assert certainty(verdict) == "possible"


@pytest.mark.parametrize(("ways", "env"), [("main killed killed", {}), ("thread killed killed", RAY)])
def test_a_rank_that_the_others_outlived_was_singled_out(new_job, ways, env):
    swept = Swept(new_job, ways, env)
    swept.end(0)
    swept.job.diagnose().check_fault("rank-killed", [0])
    swept.let_others_wait(6.5, [2])
    swept.end(1, 2)
    assert certainty(swept.job.expect_ended("rank-killed", [0])) == "certain"


@pytest.mark.parametrize("ways", ["main main main", "main clean main", "main linger clean"])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)], ids=str)
def test_no_rank_is_blamed_for_what_its_handler_made_of_a_signal_to_all(new_job, ways, order):
    swept = Swept(new_job, ways, {})
    for rank in order:
        swept.end(rank)
    swept.job.expect_ended("rank-killed", [], mention=["No rank is at fault"], never=["number of steps"])


@pytest.mark.parametrize("ways", [*BY_RAY, "killed killed thread"])
def test_no_rank_is_blamed_when_ray_ends_all(new_job, ways):
    swept = Swept(new_job, ways, RAY)
    swept.end()
    swept.job.expect_ended("rank-killed", [], mention=["Ray ended the whole job"], never=["SIGTERM"])


@pytest.mark.parametrize("ways", BY_RAY)
def test_idle_ranks_that_ray_ends_are_healthy(new_job, ways):
    swept = Swept(new_job, ways, RAY, "idle")
    swept.end()
    for elsewhere in (False, True):
        (verdict := swept.job.diagnose(elsewhere=elsewhere)).check_healthy(3)
        verdict.check_text(["ranks 0-2 +ended by Ray while idle"], never=["status"])


def test_an_idle_rank_that_vanished_unasked_is_not_called_healthy(new_job):
    swept = Swept(new_job, "quiet killed quiet", RAY, "idle")
    swept.end()
    verdict = swept.job.diagnose()
    assert (verdict.state, verdict.errors) == ("unknown", [])


@pytest.mark.parametrize("ways", [*BY_RAY, "killed killed killed", "quiet killed linger"])
def test_a_hang_stays_one_however_ray_ends_it(new_job, ways):
    swept = Swept(new_job, ways, RAY, stall=1)
    swept.job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [1]))
    swept.let_others_wait(1)
    swept.end()
    swept.job.expect_ended("rank-absent", [1], state="hung")


def test_an_actor_that_leaves_is_the_cause_though_its_exit_comes_last(new_job):
    swept = Swept(new_job, "thread leave quiet", RAY)
    swept.end(0, 2)
    swept.end(1)
    swept.job.expect_ended("rank-exited", [1], mention=["ranks 0,2 ended afterwards"])


@pytest.mark.parametrize(
    ("other", "env", "expected"),
    [("thread", RAY, "possible"), ("killed", RAY, "possible"), ("main", {}, "likely")],
)
def test_a_peers_disconnect_does_not_show_that_ray_spared_the_rest(new_job, other, env, expected):
    swept = Swept(new_job, f"killed follow {other}", env)
    swept.end(0)
    swept.ranks[1].wait()
    swept.end(2)
    assert certainty(swept.job.expect_ended("rank-killed", [0], mention=["rank 0 vanished"])) == expected


@pytest.mark.parametrize("env", [{}, RAY], ids=["plain", "inside-ray"])
@pytest.mark.parametrize("launcher", ["untraced-torchrun", "python", "run"])
def test_a_launcher_inside_a_ray_job_is_not_taken_for_ray(new_job, launcher, env):
    """`ray job submit` hands Ray's variables down to the ranks. Rank 1 fails the way Ray ends its workers."""
    job = new_job(stall=PATIENT)
    rank, launch = [job.build("swept"), "default", "quiet", "default"], [sys.executable, LAUNCH, 3, 0]
    if launcher == "untraced-torchrun":
        tracing = ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', LIBRARY]
        job.start(*launch, *tracing, *rank, env={"RANKTRACE_DIR": str(job.traces), **env}, tracer=None)
    elif launcher == "python":
        job.start(*launch, "env", "-u", "TORCHELASTIC_RESTART_COUNT", *rank, env=env, tracer="preload")
    else:
        job.start_ranks(3, *rank, env=env)
    job.wait_ready(3)
    job.rank_process(1).send_signal(signal.SIGUSR2)
    if launcher == "run":
        job.processes[1].wait()
        for survivor in (0, 2):
            job.processes[survivor].send_signal(signal.SIGTERM)
    job.wait_end()
    job.expect_ended("rank-exited", [1], mention=["status 1"], never=["Ray"])
