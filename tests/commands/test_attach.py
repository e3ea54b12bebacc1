"""`ranktrace attach`, on jobs that run without the library.

Each job has its own PIDs and network, so the search for a job and the RAS request can reach nothing else.
"""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import ANY_VERDICT, DEPS, ROOT, Job, Verdict, line_of
from harness.pytorch import torch_python

PTRACE_GETREGS, PTRACE_DETACH, PTRACE_INTERRUPT = 12, 17, 0x4207
RAS_IN_JSON, NO_RAS = "2.28.9", "2.22.3"
PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]


def attach(job: Job, *arguments, before=(), env=None) -> Verdict:
    """Attaches once, and requires that `diagnose` on the files says the same."""
    words = ["attach", "-o", job.traces, "--seconds", "0.3", *arguments]
    result = job.ranktrace.under(*before)(*words, status=ANY_VERDICT, env=env)
    verdict = job.diagnose()
    assert (result.stdout, [result.status] * 2) == (verdict.text, verdict.statuses)
    return verdict


def attach_until(job: Job, check, *arguments, **options) -> Verdict:
    """The ranks need a moment to get from ready() to where they hang."""
    return job.wait_verdict(check, ask=lambda: attach(job, *arguments, **options))


def start_c(new_job, name: str, *words: str, ranks: int = 4, **options) -> Job:
    job = new_job(private=True, **options)
    job.start_ranks(ranks, job.build(name), *words, tracer=None)
    job.wait_ready(ranks)
    return job


def pid_of(job: Job, rank: int) -> int:
    return job.rank_process(rank).pid


def check_guess(verdict: Verdict, code: str, suspects: list[int], mention=()) -> None:
    first = verdict.findings[0]
    assert (first["code"], first["severity"], first["suspects"]) == (code, "warning", suspects)
    assert (verdict.state, verdict.statuses, verdict.errors) == ("unknown", [3, 3], [])
    verdict.check_text(mention)


# ---- Verdicts ----


@pytest.mark.parametrize(
    ("fault", "nccl", "spin", "said"),
    [
        ("asleep", RAS_IN_JSON, "0", ["rank 2 +asleep", "launched 3 AllReduce, 1 fewer", "NCCL 2.28.9"]),
        ("computing", RAS_IN_JSON, "1", [r"rank 2 +computing +absent\.c:\d+ \(go_missing\)"]),
        ("asleep", NO_RAS, "1", ["rank 2 +asleep", "NCCL 2.22.3"]),
    ],
)
def test_the_absent_rank_is_named(new_job, fault, nccl, spin, said):
    job = start_c(new_job, "absent", fault, nccl=nccl, env={"SIMGPU_SPIN": spin})
    mention = [*said, "ranks 0-1,3 +waiting for the GPU", "hung for at least", "history", "ranktrace run --"]
    verdict = attach_until(
        job, lambda seen: seen.check_fault("rank-absent", [2], state="hung", mention=mention)
    )
    assert verdict.findings[0]["certainty"] == "likely"
    assert [rank for rank in verdict.ranks if verdict.waiting_in(rank)] == [0, 1, 3]


def test_a_rank_that_only_waits_for_another_is_not_blamed(new_job):
    job = start_c(new_job, "absent", "chain", ranks=3)
    attach_until(job, lambda seen: seen.check_fault("rank-absent", [2]))


@pytest.mark.parametrize("nccl", [RAS_IN_JSON, NO_RAS])
def test_a_healthy_job_with_a_slow_rank_is_not_hung(new_job, nccl):
    job = start_c(new_job, "untraced", "slow", nccl=nccl)
    verdict = attach(job, "--seconds", "1")
    assert verdict.errors == []
    assert verdict.state == "running" or nccl == NO_RAS


def test_a_rank_at_another_line_is_a_guess(new_job):
    job = start_c(new_job, "untraced", "elsewhere")
    lines = [line_of("untraced", mark) for mark in ("the odd rank waits", "the others wait")]
    attach_until(job, lambda seen: check_guess(seen, "odd-rank", [2], lines))


def test_nobody_is_blamed_when_all_wait_at_one_line(new_job):
    job = start_c(new_job, "untraced", "unequal")
    attach_until(job, lambda seen: check_guess(seen, "no-odd-rank", [], ["at the same line"]))


@pytest.mark.parametrize("nccl", [pytest.param(RAS_IN_JSON, marks=pytest.mark.long), NO_RAS])
def test_a_stopped_rank_is_named_and_stays_stopped(new_job, nccl):
    job = start_c(new_job, "untraced", "slow", nccl=nccl)
    job.rank_process(1).send_signal(signal.SIGSTOP)
    attach_until(
        job, lambda seen: seen.check_fault("rank-absent", [1], mention=[f"kill -CONT {pid_of(job, 1)}"])
    )
    assert "T (stopped)" in job.run("cat", f"/proc/{pid_of(job, 1)}/status").stdout


def test_a_dead_rank_is_not_blamed_on_the_living(new_job):
    job = start_c(new_job, "absent", "asleep")
    job.rank_process(2).send_signal(signal.SIGKILL)
    mention = ["a rank that has died", "no trace of rank 2"]
    attach_until(job, lambda seen: check_guess(seen, "no-odd-rank", [], mention))


def test_snapshots_taken_apart_make_one_verdict(new_job):
    job = start_c(new_job, "absent", "asleep")
    elsewhere = [f"process {pid_of(job, 2)} on .* has launched 3", "on every host", "2 of 4 ranks"]
    attach_until(
        job, lambda seen: check_guess(seen, "no-odd-rank", [], elsewhere), pid_of(job, 0), pid_of(job, 1)
    )
    on_node_b = ["unshare", "--uts", "sh", "-c", 'hostname node-b; exec "$@"', "sh"]
    others = [pid_of(job, 2), pid_of(job, 3)]
    job.ranktrace.under(*on_node_b)("attach", "--seconds", "0.3", "-o", "b", *others, status=ANY_VERDICT)
    job.kill()
    job.ranktrace("pack", "-o", "both.rtpack", job.traces, "b")
    for paths in ([job.traces, job.folder / "b"], [job.folder / "both.rtpack"]):
        verdict = job.diagnose(*paths, elsewhere=True)
        verdict.check_fault("rank-absent", [2], state="hung", mention=["4 of 4 ranks", "node-b, pid"])


def test_diff_compares_snapshots(new_job):
    jobs = [start_c(new_job, "touchy", ranks=1, env={"NCCL_PROTO": value}) for value in ("LL", "Simple")]
    for job in jobs:
        attach(job, pid_of(job, 0))
        job.kill()
    result = jobs[0].ranktrace("diff", *(job.traces for job in jobs), status=1)
    assert re.search("NCCL_PROTO.*LL.*Simple", result.stdout, re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("address", ["127.0.0.2:29000", "[::1]:29000"])
def test_ras_is_found_where_the_job_put_it(new_job, address):
    job = start_c(new_job, "absent", "asleep", env={"NCCL_RAS_ADDR": address})
    attach_until(job, lambda seen: seen.check_fault("rank-absent", [2], mention=["1 fewer"]))


@pytest.mark.slow
def test_another_jobs_ras_answer_is_not_used(new_job):
    job = start_c(new_job, "absent", "asleep")
    other = job.folder / "other"
    other.mkdir()
    job.start_ranks(4, "env", "-C", other, job.build("untraced"), "slow", tracer=None)
    job.wait_for(lambda: len(list(other.glob("ready.*"))) == 4, "the other job")
    pids = [pid_of(job, rank) for rank in range(4)]
    for _ in range(2):
        attach_until(job, lambda seen: seen.check_fault("rank-absent", [2], mention=["1 fewer"]), *pids)
        assert {record["fields"]["pid"] for record in job.dump() if record["kind"] == "ras-member"} <= set(
            pids
        )
    job.ranktrace("attach", "-o", job.traces, "--seconds", "0.3", status=1)
    both = job.diagnose()
    assert len(both.report["runs"]) == 2


# ---- The job runs on ----


def test_the_job_finishes_afterwards(new_job):
    job = start_c(new_job, "untraced", "late", env={"SIMGPU_SPIN": "1"})
    attach_until(job, lambda seen: seen.check_fault("rank-absent", [2]))
    (job.folder / "go").touch()
    assert job.wait_end() == [0] * 4


def ptrace_faults(job: Job) -> dict[str, str]:
    return {"LD_PRELOAD": str(job.build("ptrace_faults", ["-shared", "-fPIC"], link=False))}


def test_no_call_is_cut_short_and_no_signal_lost(new_job):
    job = start_c(new_job, "touchy", ranks=1)
    for _ in range(8):
        attach(job, "--seconds", "0.1", pid_of(job, 0))
    stacks = job.ranktrace("diagnose", "--stacks", job.traces, status=ANY_VERDICT).stdout
    for name in ("wait_for_events", "wait_below_frame", "receive_with_timeout", "write_too_much", "main"):
        assert name in stacks
    (job.folder / "go").touch()
    assert job.wait_end() == [0], job.output


@pytest.mark.parametrize("request_number", [PTRACE_INTERRUPT, PTRACE_GETREGS, PTRACE_DETACH])
def test_the_job_outlives_a_killed_attach(new_job, request_number):
    job = start_c(new_job, "touchy", ranks=1)
    env = {**ptrace_faults(job), "DIE_BEFORE": str(request_number)}
    job.ranktrace("attach", pid_of(job, 0), env=env, status=-signal.SIGKILL)
    (job.folder / "go").touch()
    assert job.wait_end() == [0], job.output


# ---- With fewer rights ----


def test_sleeping_threads_need_no_ptrace_call(new_job):
    job = start_c(new_job, "absent", "computing")
    mention = ["ptrace was refused", "SYS_PTRACE|ptrace_scope", "ranks 0-1,3 +waiting for the GPU"]
    attach_until(
        job, lambda seen: seen.check_fault("rank-absent", [2], mention=mention), env=ptrace_faults(job)
    )


def test_without_the_right_to_attach_proc_is_used(new_job):
    job = start_c(new_job, "absent", "computing")
    before = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    mention = ["rank 2 +computing", "stacks, since ptrace was refused", "for stacks: "]
    pids = [pid_of(job, rank) for rank in range(4)]
    attach_until(job, lambda seen: check_guess(seen, "odd-rank", [2], mention), *pids, before=before)


# ---- What is recorded ----

PYTHON_JOB = """
import os, threading, time
os.environ.update(RANK="1", WORLD_SIZE="2", NCCL_DEBUG="WARN", NCCL_SECRET="hidden", PRIVATE="hidden")
def nap():
    time.sleep(3600)
threading.Thread(target=nap).start()
open("ready.1", "w").close()
threading.Event().wait()
"""


@pytest.mark.parametrize(
    "python",
    [
        pytest.param(Path("/usr/bin/python3"), id="system"),
        *(
            pytest.param(DEPS / f"python-{each}/bin/python", id=each, marks=pytest.mark.slow)
            for each in PYTHONS
        ),
    ],
)
def test_python_stacks_and_late_variables(new_job, python):
    if not python.exists():
        pytest.skip(f"{python} is missing: run scripts/setup --all")
    job = new_job(private=True)
    (job.folder / "nap.py").write_text(PYTHON_JOB)
    process = job.start("sh", "-c", 'ulimit -Sn 321; exec "$0" nap.py', python, tracer=None)
    job.wait_ready(1)
    attach_until(job, lambda seen: seen.check_text([r"rank 1 .* nap\.py:8"]), process.pid)
    assert re.search(
        r"nap +\S*nap\.py:5", job.ranktrace("diagnose", "--stacks", job.traces, status=ANY_VERDICT).stdout
    )
    records = [record["fields"] for record in job.dump()]
    named = {record["name"]: record["value"] for record in records if "value" in record}
    assert (named["NCCL_DEBUG"], named["limit.nofile"]) == ("WARN", "321")
    assert "hidden" not in json.dumps(records)
    assert [file.stat().st_mode & 0o777 for file in job.traces.iterdir()] == [0o600]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "no process of this user"),
        (["train.py"], "'train.py' is not a process id"),
        (["99999"], "there is no process 99999"),
        (["--seconds", "0", "1"], "at least 0.1"),
        (["--seconds", "0.1", "-o", os.devnull, "1"], "cannot write to /dev/null"),
    ],
)
def test_bad_usage(new_job, arguments, said):
    assert said in new_job(private=True).ranktrace("attach", *arguments, status=2).stderr


# ---- PyTorch ----


def start_python(new_job, source: str, *launcher) -> Job:
    job = new_job(nccl=None, private=True)
    (job.folder / "train.py").write_text(source)
    (job.folder / "job.py").write_text((ROOT / "tests/cases/job.py").read_text())
    env = {"OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    job.start(torch_python(), *launcher, "train.py", env=env, tracer=None)
    job.wait_ready(4)
    return job


TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4")
FORK = (ROOT / "tests/harness/fork_ranks.py", 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "launcher", "suspect", "said"),
    [
        ("absent_asleep", FORK, 2, "launched 20 AllReduce, 1 fewer"),
        ("absent_from_gloo_barrier", TORCHRUN, 3, "ranks 0-2 +waiting in barrier"),
    ],
    ids=["absent_asleep", "absent_from_gloo_barrier"],
)
def test_pytorch(new_job, case, launcher, suspect, said):
    source = (ROOT / f"tests/cases/faults/{case}.py").read_text()
    line = source[: source.index("# reported")].count("\n") + 1
    job = start_python(new_job, source, *launcher)
    mention = [rf"rank {suspect} +asleep +train\.py:{line}\b", said, "4 of 4 ranks"]
    verdict = attach_until(job, lambda seen: seen.check_fault("rank-absent", [suspect], mention=mention))
    assert sorted(process["role"] for process in verdict.report["processes"]) == ["launcher", *["rank"] * 4]


WITHOUT_VARIABLES = """
import os, time, torch, torch.distributed as dist
def train(rank):
    dist.init_process_group("gloo", rank=rank, world_size=4)
    batches = iter(torch.utils.data.DataLoader(range(8), num_workers=1))
    open(f"ready.{rank}", "w").write(str(os.getpid()))
    if rank == 1:
        time.sleep(3600)
    dist.barrier()
for rank in range(4):
    if os.fork() == 0:
        train(rank)
os.wait()
"""


@pytest.mark.long
def test_ranks_without_numbers_and_their_workers(new_job):
    job = start_python(new_job, WITHOUT_VARIABLES)
    verdict = attach_until(
        job,
        lambda seen: seen.check_fault(
            "rank-absent", [], mention=[rf"process {pid_of(job, 1)} +asleep +train\.py:8"]
        ),
    )
    assert [row["rank"] for row in verdict.report["ranks"]] == [None] * 4
    assert len(verdict.report["processes"]) == 9
