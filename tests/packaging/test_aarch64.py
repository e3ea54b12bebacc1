"""The aarch64 package's hooks, recorder and decoder, under qemu-user. Its traces are read on this machine."""

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from arm import DEBIAN, GLIBC_2_28, GUEST, HARM, SHARED, build, install_guest

from harness import BUILD, DEPS, PATIENCE, Ranktrace, line_of, ranktrace, wait_until
from harness.mock_jobs import DONE, Outcome, counts, expect_line, finish, records, run, started
from harness.stored import TRACES, Stored

JOBS = Path(__file__).with_name("jobs")
pytestmark = pytest.mark.long


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """`work` is built for glibc 2.28, and the others for Debian's."""
    folder = tmp_path_factory.mktemp("programs")
    old = (DEPS / "sysroot-aarch64/flags").read_text().split()
    mock = build(folder / "libmock.so", *old, *SHARED, HARM / "mock.c")
    build(folder / "work", *old, HARM / "work.c", mock)
    build(folder / "processes", HARM / "processes.c", mock)
    build(folder / "loader", HARM / "loader.c")
    build(folder / "plugin.so", *SHARED, HARM / "plugin.c", mock)
    return folder


@pytest.fixture
def traced(aarch64):
    """The words that run a program with the library."""

    def command(*words, system=DEBIAN):
        preload = f"LD_PRELOAD={aarch64.prefix}/libexec/ranktrace/libranktrace.so"
        return ["qemu-aarch64", "-L", system, "-E", preload, *words]

    return command


# The other scenarios need more of the kernel than qemu-user passes on. test_aarch64_machine.py has them.
@pytest.mark.parametrize(
    ("name", "reduced"),
    [
        ("raw_fork", [1, 2]),
        ("no_descriptor_is_free", [1]),
        ("a_closed_pipe_ends", [1]),
        ("cancellation", [1, 2]),
        ("a_handler_jumps_out_of_the_first_call", [1]),
        ("more_idle_threads_than_chunks", [1] * 200),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_is_unharmed_and_recorded(aarch64, programs, traced, tmp_path, name, reduced):
    assert run(tmp_path, *traced(programs / "processes", name), traced=False) == DONE
    assert counts(tmp_path / "traces") == reduced


@pytest.mark.parametrize("name", ["a_local_plugin_finds_itself", "a_pending_error_is_kept"])
def test_calls_are_found_through_dlsym_and_the_got(aarch64, programs, traced, tmp_path, name):
    assert run(tmp_path, *traced(programs / "loader", name, programs / "plugin.so"), traced=False) == DONE
    assert counts(tmp_path / "traces") == [5]
    assert len(records(tmp_path / "traces", "ncclCommSplit")) == 1


@pytest.mark.parametrize("system", [GLIBC_2_28, DEBIAN], ids=["glibc-2.28", "debian"])
def test_a_hung_job(aarch64, programs, traced, tmp_path, system):
    with ExitStack() as stack:
        for rank in range(2):
            env = {"RANK": rank, "WORLD_SIZE": 2, "RANKTRACE_STALL_SECONDS": 0.5}
            command = traced(programs / "work", "run_long_and_hang", rank, 300, system=system)
            expect_line(stack.enter_context(started(tmp_path, *command, env=env, traced=False)), "ready")
        wait_until(lambda: ranktrace.diagnose(tmp_path / "traces").state == "hung", "the hang")
    verdict = ranktrace.diagnose(tmp_path / "traces")
    verdict.check_fault("rank-absent", [1], state="hung", waiting={"AllReduce": [0]}, mention=["#301"])


@pytest.mark.parametrize("operations", [100, 5000, 20000])
def test_a_kill_loses_and_tears_nothing(aarch64, programs, traced, tmp_path, operations):
    command = traced(programs / "work", "be_killed", "reached", operations, system=GLIBC_2_28)
    with started(tmp_path, *command, env={"RANKTRACE_RING_MB": 0.5}, traced=False) as job:
        expect_line(job, "ready")
        job.kill()
        assert job.wait(PATIENCE) == -signal.SIGKILL
    check = [BUILD / "tests/harm/survivors", tmp_path / "traces", tmp_path / "reached"]
    subprocess.run(check, check=True, timeout=PATIENCE)


def test_pytorchs_hooks_pass_on_a_returned_object_and_an_exception(aarch64, programs, traced, tmp_path):
    mock = programs / "libmock.so"
    library = build(tmp_path / "libtorch_cpu.so", *SHARED, "-DLIBRARY", JOBS / "torch_like.cpp", mock)
    command = traced(build(tmp_path / "job", JOBS / "torch_like.cpp", library, mock))
    printed = Outcome(0, "a returned object\na thrown one\n", "")
    assert run(tmp_path / "off", *command, env={"RANKTRACE_DISABLE": "torch"}, traced=False) == printed
    assert run(tmp_path, *command, traced=False) == printed
    barrier, other = records(tmp_path / "traces", "ncclAllReduce")
    assert barrier["fields"]["flags"] != other["fields"]["flags"]
    assert len(records(tmp_path / "traces", "storeWaitForWorkers")) == 1
    assert other["depth"] == 0, "the call that threw is still open"


def test_the_decoder_reads_the_stored_traces(aarch64):
    decoder = Ranktrace(aarch64.prefix / "bin/ranktrace").under("qemu-aarch64", "-L", GLIBC_2_28)
    paths = sorted([*TRACES.glob("v*/*.tar.gz"), *TRACES.glob("v*/*.rtpack")])
    assert paths
    for path in paths:
        Stored(path).check(decoder.diagnose(path))


@pytest.mark.parametrize("fault", ["hang", "healthy"])
def test_pytorch_on_gloo(aarch64, traced, tmp_path, fault):
    install_guest()
    env = {
        "PYTHONHOME": GUEST / "root/usr",
        "PYTHONPATH": GUEST / "site-packages",
        "PYTHONWARNINGS": "ignore",
    }
    env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1, "RANKTRACE_STALL_SECONDS": 10}
    env |= {"TORCH_CPP_LOG_LEVEL": "ERROR"}
    rank = traced(GUEST / "root/usr/bin/python3", JOBS / "gloo_job.py", system=GUEST / "root")
    both = f'"$@" 1 {fault} & "$@" 0 {fault} && wait $!'
    with started(
        tmp_path, "sh", "-c", both, "sh", *rank, env=env, traced=False, first="ip link set lo up"
    ) as job:
        wait_until(lambda: (tmp_path / "ready").exists() or job.poll() is not None, "the ranks", 1200)
        assert (tmp_path / "ready").exists(), finish(job)
        if fault == "healthy":
            assert finish(job).status == 0
            return ranktrace.diagnose(tmp_path / "traces").check_healthy(2)
        wait_until(lambda: ranktrace.diagnose(tmp_path / "traces").state == "hung", "the hang")
    mention = ["barrier #2 on default_pg", line_of(JOBS / "gloo_job.py", "where rank 0 waits")]
    ranktrace.diagnose(tmp_path / "traces").check_fault("rank-absent", [1], state="hung", mention=mention)
