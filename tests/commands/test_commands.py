"""The commands' contract: statuses, signals, output streams and usage errors."""

import signal
from pathlib import Path

import pytest

from harness import LIBRARY, NCCLS, ranktrace

CODES = ["rank-absent", "collective-mismatch", "deadlock", "transport-stall", "gpu-stall", "init-incomplete"]
CODES += ["duplicate-gpu", "crash", "rank-killed", "rank-exited", "rank-silent", "cuda-error", "nccl-error"]
CODES += ["resource-exhausted", "name-resolution", "bad-interface", "port-in-use", "connect-failed"]
CODES += ["teardown-stall", "straggler"]


@pytest.fixture(autouse=True)
def in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_lib_prints_the_library():
    assert Path(ranktrace("lib").stdout.removesuffix("\n")) == LIBRARY


@pytest.mark.parametrize("code", CODES)
def test_explain(code):
    page = ranktrace.output("explain", code)
    assert code in page and len(page.split()) > 20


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
def test_bad_usage_exits_2_and_names_the_cause(tmp_path, words, named):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.rtrace").write_bytes(bytes(range(256)) * 4)
    assert named.lower() in ranktrace.refusal(*words).lower()


@pytest.mark.parametrize("status", [0, 1, 7, 255])
def test_run_passes_on_the_status_and_the_streams(status):
    script = f"cat; echo complaint >&2; exit {status}"
    result = ranktrace("run", "--", "sh", "-c", script, stdin=b"data\n", status=status)
    assert result.stdout == "data\n"
    assert result.stderr.startswith("complaint\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_run_passes_on_a_fatal_signal(number):
    ranktrace("run", "--", "sh", "-c", f"kill -{number:d} $$", status=-number)


def test_run_names_a_command_that_is_not_there():
    assert "no-such-program" in ranktrace("run", "--", "no-such-program", status=127).stderr


def test_an_unusable_folder_does_not_stop_the_job():
    result = ranktrace("run", "-o", "/dev/null/traces", "--", "echo", "ran")
    assert result.stdout == "ran\n"
    assert "/dev/null/traces" in result.stderr


def test_run_prepends_to_the_preload_and_makes_the_folder_absolute(tmp_path):
    script = 'echo "$LD_PRELOAD"; echo "$RANKTRACE_DIR"'
    result = ranktrace("run", "-o", "out", "--", "sh", "-c", script, env={"LD_PRELOAD": "libm.so.6"})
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
    assert "no-such-run" in job.ranktrace.refusal("diagnose", "--run", "no-such-run", job.traces)


def test_dump_filters(new_job):
    job = new_job(nccl=NCCLS[0])
    start_three(job, "healthy").wait()
    records = job.dump("--rank", "1", "--call", "ncclAllReduce")
    assert [(record["kind"], record["fields"]["seq"]) for record in records] == [
        ("ncclAllReduce", seq) for seq in (1, 2, 3, 4)
    ]
    assert {record["process"] for record in records} == {job.diagnose().ranks[1]["process"]}


def test_run_says_how_a_command_without_a_trace_ended():
    assert "the command exited with status 3" in ranktrace("run", "--", "sh", "-c", "exit 3", status=3).stderr
