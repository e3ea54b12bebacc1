"""The aarch64 package on an emulated machine with a real kernel, and with signed return addresses."""

import re

import pytest
from arm import GUEST, HARM, SHARED, boot, build, install_guest

from harness import ROOT, line_of, ranktrace
from harness.mock_jobs import counts

pytestmark = pytest.mark.long
NATIVE = ROOT / "tests/native"
PRELOAD = "LD_PRELOAD=$(ranktrace lib)"


@pytest.fixture
def programs(tmp_path):
    install_guest()
    (tmp_path / "programs").mkdir()
    return tmp_path / "programs"


def test_the_native_stack_tests(aarch64, programs, tmp_path):
    fixtures = {"plain": ["-O2"], "framed": ["-O2", "-fno-omit-frame-pointer"], "unoptimised": ["-O0"]}
    fixtures["hardened"] = [
        "-O2",
        "-fstack-clash-protection",
        "-fstack-protector-all",
        "-mbranch-protection=standard",
    ]
    for name, flags in fixtures.items():
        build(programs / f"{name}.so", *SHARED, "-fvisibility=hidden", *flags, NATIVE / "chain.c")
    common = [
        ROOT / f"preload/unwind/{name}.c"
        for name in ("aarch64", "frame_records", "memory", "modules", "names", "workspace")
    ]
    common += [NATIVE / "support.c", NATIVE / "sleeper.c", f'-DFIXTURES="{programs}"', "-O2"]
    common += [f"-idirafter{GUEST}/root/usr/include", GUEST / "root/usr/lib/aarch64-linux-gnu/libcmocka.so"]
    for name in ("context", "sleeper"):
        build(programs / name, NATIVE / f"test_{name}.c", *common)
    log = (
        boot(tmp_path, aarch64.prefix, programs, f"{programs}/context; {programs}/sleeper") / "log"
    ).read_text()
    assert log.count("[  PASSED  ]") == 2 and "FAILED" not in log, log


def test_the_scenarios_that_qemu_user_cannot_run(aarch64, programs, tmp_path):
    scenarios = {
        "vforks": [1, 2],
        "a_socket_earns_no_thread": [],
        "a_rank_changes_namespaces": [1, 2],
        "a_blocked_signal_stays_pending": [],
        "fork_while_the_loader_is_visited": [],
        "the_main_thread_ends_first": [1],
        "a_forking_thread_returns": [1],
    }
    mock = build(programs / "libmock.so", *SHARED, HARM / "mock.c")
    program = build(programs / "processes", HARM / "processes.c", mock)
    script = f"""for name in {" ".join(scenarios)} fork_among_threads; do
        mkdir $name; export RANKTRACE_DIR=$name RANKTRACE_STALL_SECONDS=0.4
        timeout 200 env {PRELOAD} {program} $name; done"""
    out = boot(tmp_path, aarch64.prefix, programs, script)
    assert (out / "log").read_text() == "done\n" * (len(scenarios) + 1)
    assert {name: counts(out / name) for name in scenarios} == scenarios
    assert counts(out / "fork_among_threads").count(77) == 40


def test_run_and_attach_on_a_hung_job(aarch64, programs, tmp_path):
    signed = "-mbranch-protection=standard"
    mock = build(programs / "libmock.so", *SHARED, signed, HARM / "mock.c")
    program = build(programs / "work", signed, HARM / "work.c", mock)
    ranks = f"for rank in 0 1; do RANK=$rank WORLD_SIZE=2 {program} run_long_and_hang $rank 100 & done; wait"
    script = f"""ranktrace run --stall 3 --kill-after 3 -- sh -c '{ranks}'; echo "run: $?"
        mkfifo /tmp/ready; {program} run_long_and_hang 0 100 >/tmp/ready & read line </tmp/ready; sleep 1
        ranktrace attach --no-ras --stacks $! >attached"""
    out = boot(tmp_path, aarch64.prefix, programs, script)
    log = (out / "log").read_text()
    assert "run: 124" in log and re.search(r"rank 1 has not reached AllReduce #101.*\[rank-absent]", log), log
    for stacks in (
        ranktrace("diagnose", "--stacks", out / "ranktrace-out", status=1).stdout,
        (out / "attached").read_text(),
    ):
        assert re.search(line_of(HARM / "mock.c", "pause();"), stacks), stacks
        assert re.search(line_of(HARM / "scenario.h", "row->run("), stacks), stacks
