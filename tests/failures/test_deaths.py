"""Which rank died first, and of what."""

import signal
import sys

import pytest

from harness import ROOT, line_of, wait_until

FAIL = ROOT / "tests/programs/fail.py"
LAUNCH = ROOT / "tests/programs/launch.py"
PATIENT = 600  # a stall time that no test reaches, so that no kill ends a job that has hung


def start(job, *arguments, tracer="run"):
    return job.start_ranks(3, job.build("death"), *arguments, tracer=tracer)


def launch(job, *arguments, restarts=0):
    return job.start(sys.executable, LAUNCH, 3, restarts, job.build("death"), *arguments)


def test_a_crash_is_the_cause_of_the_others_waiting(new_job):
    job = new_job()
    start(job, "segv")
    mention = ["SIGSEGV", "fault address 0x0", line_of("death", "the wild store")]
    job.expect_failure("crash", [1], waiting={"AllReduce": [0, 2]}, mention=mention)


def test_deaths_that_cannot_be_ordered_are_reported_together(new_job):
    job = new_job()
    start(job, "segv", "twice")
    job.expect_failure("crash", [1, 2])


@pytest.mark.parametrize(("fault", "code"), [("segv", "crash"), ("exit", "rank-exited")])
def test_the_last_to_die_is_the_cause_if_the_others_died_of_its_disconnect(new_job, fault, code):
    job = new_job(stall=PATIENT)
    first, _, third = start(job, fault, "linked", "late")
    job.blame.allowed |= {0, 2}  # their own `run` ends while rank 1 still lives, and knows only their deaths
    assert first.wait() and third.wait()
    (job.folder / "peers-are-dead").touch()
    job.expect_ended(code, [1], state="failed", mention=["ranks 0,2 failed after losing a connection"])


@pytest.mark.parametrize(
    ("fault", "mention"), [("exit", "status 3"), ("early", "status 0 before AllReduce #4")]
)
def test_an_exit_while_work_is_owed(new_job, fault, mention):
    job = new_job()
    start(job, fault)
    job.expect_failure("rank-exited", [1], waiting={"AllReduce": [0, 2]}, mention=[mention])


@pytest.mark.parametrize("arguments", ["segv healthy", "exit linked healthy", "recover", "cut healthy"])
def test_the_healthy_twins(new_job, arguments):
    job = new_job(stall=PATIENT)
    start(job, *arguments.split())
    job.expect_healthy(3)


@pytest.mark.parametrize(("fault", "code"), [("segv", "crash"), ("exit", "rank-exited")])
def test_the_signals_of_a_launcher_are_consequences(new_job, fault, code):
    job = new_job(stall=PATIENT)
    launch(job, fault)
    job.expect_ended(code, [1], state="failed", mention=["ranks 0,2 ended afterwards"])


def test_a_kill_from_outside_under_a_launcher(new_job):
    job = new_job(stall=PATIENT)
    launch(job, "wait")
    job.wait_ready(3)
    job.rank_process(1).send_signal(signal.SIGKILL)
    job.expect_ended("rank-killed", [1], state="failed", mention=["SIGKILL"], never=["from the OOM killer"])


def test_a_kill_that_no_parent_saw_is_known_from_the_peers(new_job):
    job = new_job(stall=PATIENT)
    start(job, "wait", "linked", tracer="preload")
    job.wait_ready(3)
    job.rank_process(1).send_signal(signal.SIGKILL)
    job.expect_ended("rank-killed", [1], state="failed", mention=["vanished"])


def test_no_rank_is_blamed_when_a_scheduler_ends_all(new_job):
    job = new_job(stall=PATIENT)
    processes = start(job, "wait")
    job.wait_ready(3)
    for process in processes:
        process.send_signal(signal.SIGTERM)
    job.expect_ended("rank-killed", [], state="failed", mention=["SIGTERM", "no rank is at fault"])


def test_the_kill_that_ends_a_hung_job_is_no_finding(new_job):
    job = new_job()
    processes = start(job, "wait")
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [1]))
    for process in processes:
        process.send_signal(signal.SIGTERM)
    job.expect_ended("rank-absent", [1], state="hung")


def fake_cgroup(job):
    """Shows a made-up cgroup to the job's machine alone, and returns a setter for its OOM counter."""
    root = job.folder / "cgroup"
    (root / "memory").mkdir(parents=True)
    (root / "memory.max").write_text(f"{2 << 30}\n")
    (root / "memory/memory.limit_in_bytes").write_text(f"{2 << 30}\n")

    def set_kills(count):
        for file in ("memory.events", "memory/memory.oom_control"):
            (root / file).write_text(f"oom 0\noom_kill {count}\n")

    set_kills(4)
    assert job.run("mount", "--bind", root, "/sys/fs/cgroup").returncode == 0
    return set_kills


@pytest.mark.parametrize(
    ("kills", "mention"), [(5, "from the OOM killer.*4 to 5.*2 GiB"), (4, "did not rise")]
)
def test_the_oom_counter_tells_who_sent_a_sigkill(new_job, kills, mention):
    job = new_job(stall=PATIENT, private=True)
    set_kills = fake_cgroup(job)
    launch(job, "wait")
    job.wait_ready(3)
    set_kills(kills)
    job.rank_process(1).send_signal(signal.SIGKILL)
    job.expect_ended("rank-killed", [1], mention=[f"(?s){mention}"])


def test_each_attempt_is_diagnosed_apart_and_the_first_failure_is_kept(new_job):
    job = new_job(stall=PATIENT)
    launch(job, "segv", restarts=1)
    verdict = job.expect_healthy(3)
    assert [run["state"] for run in verdict.report["runs"]] == ["failed", "ok"]
    verdict.check_text(["rank 1 crashed with SIGSEGV"])
    job.diagnose("--run", verdict.report["runs"][0]["id"], job.traces).check_fault("crash", [1])


def test_a_ranks_crash_is_no_part_of_an_earlier_job_that_it_started(new_job):
    job = new_job(stall=PATIENT)
    start(job, "segv", "linked", "parent", tracer="preload")
    verdict = job.expect_ended("crash", [1])
    assert [run["state"] for run in verdict.report["runs"]] == ["ok", "failed"]


def test_a_launcher_whose_worker_left_no_trace(new_job):
    job = new_job()
    job.start(sys.executable, LAUNCH, 1, 0, "sh", "-c", "exit 7")
    job.wait_end()
    (finding,) = job.diagnose().errors
    assert finding["code"] == "rank-exited"
    assert "status 7" in finding["summary"]


@pytest.mark.parametrize(
    ("fault", "code", "mention"),
    [
        ("exception", "rank-exited", ["KeyError", line_of(FAIL, "# the raise")]),
        ("import", "rank-exited", ["ModuleNotFoundError", line_of(FAIL, "# the import")]),
        ("segv", "crash", ["SIGSEGV", "0x10", "string_at", line_of(FAIL, "# the wild read")]),
        ("worker", "crash", ["lost a child process", "SIGSEGV", line_of(FAIL, "# the wild read")]),
    ],
)
def test_a_python_rank_that_fails(new_job, fault, code, mention):
    job = new_job()
    job.start_ranks(1, sys.executable, FAIL, fault)
    job.expect_ended(code, [0], state="failed", mention=mention)
    assert "a secret" not in str(job.dump())


def test_an_exception_that_is_caught_is_not_recorded(new_job):
    job = new_job()
    (process,) = job.start_ranks(1, sys.executable, FAIL, "caught")
    assert process.wait() == 0
    assert "uncaught-exception" not in [record["kind"] for record in job.dump()]
    assert not job.diagnose().errors


def test_a_handled_request_to_end_is_a_kill_and_names_its_sender(new_job):
    job = new_job()
    job.start_ranks(1, sys.executable, FAIL, "graceful", tracer="preload")
    wait_until((job.folder / "ready.0").exists, "the handler")
    job.processes[0].send_signal(signal.SIGTERM)
    job.expect_ended("rank-killed", [0], mention=["SIGTERM", r"process \d+ sent the signal"])
    assert job.processes[0].poll() == 9
