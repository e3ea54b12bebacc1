"""The commands' contract: statuses, signals, output streams and usage errors."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import LIBRARY, NCCLS, RANKTRACE

CODES = ["rank-absent", "collective-mismatch", "deadlock", "transport-stall", "gpu-stall", "init-incomplete"]
CODES += ["duplicate-gpu", "crash", "rank-killed", "rank-exited", "rank-silent", "cuda-error", "nccl-error"]
CODES += ["resource-exhausted", "name-resolution", "bad-interface", "port-in-use", "connect-failed"]
CODES += ["teardown-stall", "straggler"]


@pytest.fixture
def ranktrace(tmp_path):
    def run(*words, **options):
        command = [RANKTRACE, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, **options)

    return run


def test_lib_prints_the_library(ranktrace):
    assert Path(ranktrace("lib").stdout.removesuffix("\n")) == LIBRARY


@pytest.mark.parametrize("code", CODES)
def test_explain(ranktrace, code):
    result = ranktrace("explain", code)
    assert (result.returncode, result.stderr) == (0, "")
    assert code in result.stdout and len(result.stdout.split()) > 20


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "diagnose"),
        (["diagnoze"], "diagnoze"),
        (["run"], "command"),
        (["run", "--"], "command"),
        (["run", "-o"], "-o"),
        (["run", "--fast", "--", "true"], "--fast"),
        (["run", "--kill-after", "soon", "--", "true"], "--kill-after"),
        (["run", "--kill-after", "-1", "--", "true"], "--kill-after"),
        (["diagnose", "--jsn", "."], "--jsn"),
        (["diagnose", "no-such-folder"], "no-such-folder"),
        (["diagnose", "empty"], "empty"),
        (["diagnose", "junk.rtrace"], "junk.rtrace"),
        (["dump", "no-such-folder"], "no-such-folder"),
        (["explain", "rank-absnt"], "rank-absnt"),
        (["lib", "extra"], "lib"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_usage_exits_2_and_names_the_cause(ranktrace, tmp_path, words, named):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.rtrace").write_bytes(bytes(range(256)) * 4)
    result = ranktrace(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert named.lower() in result.stderr.lower()


@pytest.mark.parametrize("status", [0, 1, 7, 255])
def test_run_passes_on_the_status_and_the_streams(ranktrace, status):
    result = ranktrace("run", "--", "sh", "-c", f"cat; echo complaint >&2; exit {status}", input="data\n")
    assert (result.returncode, result.stdout) == (status, "data\n")
    assert result.stderr.startswith("complaint\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_run_passes_on_a_fatal_signal(ranktrace, number):
    assert ranktrace("run", "--", "sh", "-c", f"kill -{number:d} $$").returncode == -number


def test_run_names_a_command_that_is_not_there(ranktrace):
    result = ranktrace("run", "--", "no-such-program")
    assert result.returncode == 127
    assert "no-such-program" in result.stderr


def test_an_unusable_folder_does_not_stop_the_job(ranktrace):
    result = ranktrace("run", "-o", "/dev/null/traces", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "/dev/null/traces" in result.stderr


def test_run_prepends_to_the_preload_and_makes_the_folder_absolute(ranktrace, tmp_path):
    script = 'echo "$LD_PRELOAD"; echo "$RANKTRACE_DIR"'
    result = ranktrace(
        "run", "-o", "out", "--", "sh", "-c", script, env={**os.environ, "LD_PRELOAD": "libm.so.6"}
    )
    assert result.stdout.replace(":", " ").split() == [str(LIBRARY), "libm.so.6", str(tmp_path / "out")]


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "PWR", "URG", "RTMAX"])
def test_run_forwards_a_signal(new_job, name):
    job = new_job(nccl=None)
    process = job.start(
        "sh",
        "-c",
        f"trap 'exit 42' {signal.Signals[f'SIG{name}'].value}; echo waiting; while :; do sleep 0.02; done",
    )
    job.wait_output("waiting")
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert process.wait() == 42


def start_three(job, *words, options=()):
    """One `run` over three ranks and the shell that starts them."""
    script = 'for r in 0 1 2; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=3 "$@" & done; wait'
    return job.start("sh", "-c", script, "sh", job.build("absent"), "asleep", *words, options=options)


def test_run_prints_a_hang_and_leaves_the_job_alone(new_job):
    job = new_job(nccl=NCCLS[0])
    process = start_three(job)
    job.wait_ready(3)
    job.wait_output(r"\[rank-absent\]")
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [2]))
    assert process.poll() is None
    assert len(process.descendants()) >= 4


def test_two_runs_in_one_folder_stay_apart(new_job):
    job = new_job(nccl=NCCLS[0])
    start_three(job)
    job.wait_ready(3)
    (hung,) = job.expect_hang("rank-absent", [2]).report["runs"]
    (job.folder / "world").unlink()
    job.processes.clear()
    start_three(job, "healthy")
    assert sorted(run["state"] for run in job.expect_healthy(3).report["runs"]) == ["hung", "ok"]
    job.diagnose("--run", hung["id"], job.traces).check_fault("rank-absent", [2])
    assert job.run(RANKTRACE, "diagnose", "--run", "no-such-run", job.traces).returncode == 2


def test_dump_filters(new_job):
    job = new_job(nccl=NCCLS[0])
    start_three(job, "healthy").wait()
    records = job.dump("--rank", "1", "--call", "ncclAllReduce")
    assert [(record["kind"], record["fields"]["seq"]) for record in records] == [
        ("ncclAllReduce", seq) for seq in (1, 2, 3, 4)
    ]
    assert {record["process"] for record in records} == {job.diagnose().ranks[1]["process"]}


def test_run_says_how_a_command_without_a_trace_ended(ranktrace):
    assert "the command exited with status 3" in ranktrace("run", "--", "sh", "-c", "exit 3").stderr
