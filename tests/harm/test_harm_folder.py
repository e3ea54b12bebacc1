"""Whatever befalls the trace folder, the job goes on, one warning names the cause, and losses are shown."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import RANKTRACE, ranktrace, wait_until
from harness.mock_jobs import DONE, build, counts, finish, namespaces, run, started, tell, with_mock

SMALL = {"RANKTRACE_RING_MB": 0.25, "RANKTRACE_STALL_SECONDS": 0.4}


def obeying(folder, first="true", **env):
    return started(folder, with_mock("work.c"), "obey", env=SMALL | env, first=first)


def check_one_warning(outcome, pattern):
    assert (outcome.status, outcome.output) == (0, "done\n")
    assert re.fullmatch(rf"ranktrace: [^\n]*{pattern}[^\n]*\. The job goes on\.\n", outcome.errors)


def check_loss_is_shown(traces, least):
    verdict = ranktrace.diagnose(traces)
    assert verdict.coverage["records_lost"] >= least
    assert re.search(r"\d or more records lost", verdict.text)
    assert verdict.errors == []


def test_a_missing_folder_is_made_for_its_owner_alone(tmp_path):
    traces = tmp_path / "a/b/c"
    assert run(tmp_path, with_mock("work.c"), "simple", env={"RANKTRACE_DIR": traces}).errors == ""
    assert [path.stat().st_mode & 0o777 for path in (traces, *traces.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        ("touch traces", "Not a directory"),
        ("mkdir traces && mount -t tmpfs -o ro none traces", "Read-only file system"),
        ("mkdir traces && mount -t tmpfs -o size=4k none traces && echo >traces/x", "No space left"),
        ("ulimit -f 0", "File too large"),
    ],
)
@pytest.mark.parametrize("commands", [["network"], ["join", "reduce 20000"]], ids=["plain", "rank"])
def test_a_folder_that_cannot_be_written(tmp_path, first, cause, commands):
    with obeying(tmp_path, first) as job:
        tell(job, *commands)
        check_one_warning(finish(job), f"{tmp_path}/traces.*: {cause}")


def test_run_leaves_a_default_folder_that_cannot_be_written(tmp_path):
    first, env = (
        "mkdir ro && mount -t tmpfs -o ro none ro && cd ro",
        {"RANKTRACE_DIR": "", "TMPDIR": tmp_path},
    )
    words = [RANKTRACE, "run", "--", with_mock("work.c"), "simple"]
    outcome = run(tmp_path, *words, env=env, first=first, traced=False)
    (traces,) = tmp_path.glob("ranktrace-out-*")
    assert outcome.errors.endswith(f"/ro/ranktrace-out, so the traces go to {traces}\n")
    assert counts(traces) == [1]


@pytest.mark.parametrize("size", ["64k", "400k"], ids=["no-room-for-a-ring", "room-for-a-ring"])
def test_a_folder_that_fills_up(tmp_path, size):
    with obeying(tmp_path, f"mkdir traces && mount -t tmpfs -o size={size} none traces") as job:
        tell(job, "join", "pace 1", "reduce 1000", "pace 0")
        inside = Path(f"/proc/{job.pid}/root{tmp_path}/traces")
        wait_until(lambda: list(inside.glob("*.rtrace")), "a trace file")
        subprocess.run(f"cat /dev/zero >{inside}/filler", shell=True, capture_output=True, timeout=60)
        tell(job, "reduce 100000")
        folder = os.open(inside, os.O_RDONLY)  # keeps the filesystem when the job has ended
        check_one_warning(finish(job), "No space left")
    shutil.copytree(f"/proc/self/fd/{folder}/", tmp_path / "copy", ignore=lambda *_: ["filler"])
    os.close(folder)
    check_loss_is_shown(tmp_path / "copy", 190000)


def test_a_low_file_size_limit_rotates_sooner(tmp_path):
    with obeying(tmp_path) as job:
        tell(job, "join", "pace 1", "limit 40000", "reduce 50000")
        assert finish(job).errors == ""
    assert max(path.stat().st_size for path in (tmp_path / "traces").iterdir()) <= 40000
    verdict = ranktrace.diagnose(tmp_path / "traces")
    assert (verdict.ranks[0]["operations"], verdict.coverage["records_lost"]) == (50000, 0)


@pytest.mark.parametrize("limit", [0, 300])
@pytest.mark.parametrize("threads", ["threads", "no-threads"])
def test_a_file_size_limit_raises_no_signal(tmp_path, limit, threads):
    """Without threads, the job's own write the files. They are the ones that do not block SIGXFSZ."""
    outcome = run(tmp_path, with_mock("processes.c"), "meet_a_file_size_limit", limit, threads)
    check_one_warning(outcome, "File too large")


def test_a_warning_does_not_pass_the_file_size_limit(tmp_path):
    words = ["sh", "-c", 'exec "$@" 2>errors', "sh", with_mock("processes.c"), "meet_a_file_size_limit", 0]
    assert run(tmp_path, *words, "threads") == DONE


@pytest.mark.parametrize("how", ["deleted", "truncated"])
def test_traces_that_are_removed_in_mid_run(tmp_path, how):
    traces = tmp_path / "traces"
    with obeying(tmp_path) as job:
        tell(job, "join", "pace 1", "reduce 500", "round")
        job.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, job.pid, os.WSTOPPED)
        shutil.rmtree(traces) if how == "deleted" else os.truncate(next(traces.glob("*.rtrace")), 0)
        job.send_signal(signal.SIGCONT)
        tell(job, "round", "round", "reduce 10")
        check_one_warning(finish(job), f"deleted or truncated in {traces}")
    check_loss_is_shown(traces, 1000)
    assert ranktrace.diagnose(traces).ranks[0]["operations"] == 510


def cut_ring(folder, *sizes):
    (ring,) = (folder / "traces").glob("*.ring")
    for size in sizes:
        os.truncate(ring, size)


@pytest.mark.parametrize("sizes", [[0], [4096], [0, 1 << 20]], ids=str)
@pytest.mark.parametrize("finder", ["reduce 1", "round"], ids=["the-job-finds-it", "the-heartbeat-finds-it"])
def test_a_ring_that_is_truncated(tmp_path, sizes, finder):
    with obeying(tmp_path) as job:
        tell(job, "join", "reduce 10", "round")
        cut_ring(tmp_path, *sizes)
        if finder == "reduce 1":
            tell(job, finder)
        wait_until(lambda: job.poll() or ".ring" not in Path(f"/proc/{job.pid}/maps").read_text(), "mending")
        tell(job, "reduce 20")
        check_one_warning(finish(job), "ring file was truncated")
    check_loss_is_shown(tmp_path / "traces", 1)
    assert len(counts(tmp_path / "traces")) >= 30


@pytest.mark.parametrize("attempt", range(5))
def test_a_ring_that_is_truncated_under_busy_threads(tmp_path, attempt):
    with obeying(tmp_path) as job:
        tell(job, "join", *["thread"] * 12)
        cut_ring(tmp_path, 0)
        tell(job, "reduce 1000")
        check_one_warning(finish(job), "ring file was truncated")


def test_a_truncated_ring_does_not_use_up_the_jobs_handler(tmp_path):
    with obeying(tmp_path) as job:
        tell(job, "handle", "network")
        cut_ring(tmp_path, 0)
        tell(job, "join")
        print("raise", file=job.stdin, flush=True)
        assert finish(job).status == signal.SIGBUS


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RANKTRACE_STALL_SECONDS", "soon"),
        ("RANKTRACE_STALL_SECONDS", "-1"),
        ("RANKTRACE_STALL_SECONDS", "9" * 40),
        ("RANKTRACE_MAX_MB", "0"),
        ("RANKTRACE_RING_MB", "1e9"),
        ("RANKTRACE_DISABLE", "%n%s,,everything"),
        ("RANKTRACE_MARKERS", "maybe"),
        ("RANKTRACE_RING_DIR", "x" * 9000),
    ],
    ids=lambda text: text[:24],
)
def test_nonsense_in_a_variable(tmp_path, name, value):
    check_one_warning(run(tmp_path, with_mock("work.c"), "simple", env={name: value}), f"{name} must be")
    assert counts(tmp_path / "traces") == [1]


def test_a_warning_holds_no_control_characters(tmp_path):
    outcome = run(tmp_path, with_mock("work.c"), "simple", env={"RANKTRACE_DIR": "/dev/null/\033[2J\n"})
    check_one_warning(outcome, r"/dev/null/\?\[2J\?")


@pytest.mark.parametrize("first", ["exec 2>&-", "mkfifo p && exec 3<>p 2>p 3<&-", "exec 2>log; ulimit -f 0"])
def test_a_warning_is_dropped_if_writing_it_would_hurt(tmp_path, first):
    outcome = run(tmp_path, with_mock("work.c"), "simple", env={"RANKTRACE_MARKERS": "maybe"}, first=first)
    assert outcome == (0, "done\n", "")


# ---- A network filesystem ----


@contextmanager
def on_remote_folder(folder):
    """Gives the filesystem's process, and a job whose traces go there and whose rings go to folder/local."""
    if not os.access("/dev/fuse", os.W_OK) or not Path("/usr/include/fuse3").exists():
        pytest.skip("needs /dev/fuse and scripts/setup --all")
    for name in ("mount", "local"):
        (folder / name).mkdir()
    command = [*namespaces(), build("remote_folder.c", "-lfuse3", "-D_FILE_OFFSET_BITS=64"), "mount"]
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, bufsize=0))
        stack.callback(server.kill)
        mounts = Path(f"/proc/{server.pid}/mounts")
        wait_until(lambda: server.poll() or f"{folder}/mount" in mounts.read_text(), "the mount")
        traces = f"/proc/{server.pid}/root{folder}/mount"
        env = {"RANKTRACE_DIR": traces, "TMPDIR": folder / "local", "RANKTRACE_STALL_SECONDS": 120}
        job = stack.enter_context(obeying(folder, **env))
        stack.callback(server.kill)  # first, so that no process is left waiting for it
        yield server, job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "during"),
    [
        ([], ["signal", "network"]),
        ([], ["join", "reduce 20000"]),
        (["network"], ["signal"]),
        (["join", "reduce 1", "round"], ["reduce 20000"]),
    ],
    ids=["plain-from-the-start", "rank-from-the-start", "plain-in-mid-run", "rank-in-mid-run"],
)
def test_a_stalled_folder(tmp_path, before, during):
    with on_remote_folder(tmp_path) as (server, job):
        tell(job, *before)
        stop_when_idle(server)
        tell(job, *during)
        check_one_warning(finish(job), "does not answer")
    if during == ["signal", "network"]:
        assert list((tmp_path / "local").iterdir()) == []


def wait_until_stopped(server):
    wait_until(lambda: os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WNOHANG), "the stall")


def stop_when_idle(server):
    server.stdin.write(b"i")
    wait_until_stopped(server)


@pytest.mark.slow
def test_a_stall_within_a_request_holds_up_only_the_exit_status(tmp_path):
    """The kernel lets no process end while a request of its is half served."""
    with on_remote_folder(tmp_path) as (server, job):
        tell(job, "join", "reduce 1", "round")
        server.stdin.write(b"w")
        tell(job, "reduce 1")
        wait_until_stopped(server)
        tell(job, "reduce 20000")
        job.stdin.close()
        job.stdin = None
        wait_until(lambda: "zombie" in Path(f"/proc/{job.pid}/status").read_text(), "the main thread's end")
        assert job.poll() is None
        server.send_signal(signal.SIGCONT)
        check_one_warning(finish(job), "does not answer")


@pytest.mark.slow
def test_a_stall_that_passes_costs_only_what_is_counted(tmp_path):
    with on_remote_folder(tmp_path) as (server, job):
        tell(job, "join", "reduce 100", "round")
        stop_when_idle(server)
        tell(job, "reduce 20000")
        server.send_signal(signal.SIGCONT)
        tell(job, "round")
        assert finish(job).status == 0
    lost = ranktrace.diagnose(tmp_path / "server").coverage["records_lost"]
    kept = len(counts(tmp_path / "server"))
    assert 0 < 2 * (20100 - kept) - 4 <= lost <= 2 * 20100


@pytest.mark.slow
def test_a_lost_node_costs_the_last_second(tmp_path):
    with on_remote_folder(tmp_path) as (_, job):
        tell(job, "join", "round")
        (ring,) = (tmp_path / "local").glob("*.ring")
        ring.unlink()  # it would go with the node
        (file,) = wait_until(lambda: list((tmp_path / "server").glob("*.rtrace")), "a file on the server")
        delays = []
        for total in range(1, 5):
            size, began = file.stat().st_size, time.monotonic()
            tell(job, "reduce 1")
            wait_until(lambda size=size: file.stat().st_size > size, "a frame on the server")
            delays.append(time.monotonic() - began)
            wait_until(lambda total=total: len(counts(file.parent)) == total, "the record on the server")
    assert min(delays[1:]) < 1  # each was made just after a round; a busy machine may delay some
