"""A program whose loader cannot take the library runs as it would untraced."""

import errno
import platform
import shutil
import sys
from pathlib import Path

import pytest

from harness import LIBRARY, RANKTRACE
from harness.mock_jobs import Outcome, build, counts, run, run_both_ways, with_mock

HELLO = Outcome(0, "hello\n", "")
MUSL = f"/lib/{platform.machine()}-linux-musl/libc.so"
LIBRARIES = {"musl": (MUSL, MUSL), "32-bit": ("/lib32/libc.so.6", "/lib32/ld-linux.so.2", "-m32")}
WAYS = ["execv", "execve", "execl", "execle", "fexecve", "execveat", "posix_spawn"]
SEARCHES = ["execvp", "execvpe", "execlp", "posix_spawnp"]


def foreign(name):
    libc, loader, *flags = LIBRARIES[name]
    if not Path(libc).exists():
        pytest.skip(f"{libc} is missing: run scripts/setup")
    return build("foreign.c", "-nostdlib", "-Wl,-e,begin", libc, f"-Wl,--dynamic-linker={loader}", *flags)


@pytest.fixture(params=LIBRARIES)
def program(request):
    return foreign(request.param)


@pytest.mark.parametrize("how", WAYS + SEARCHES)
def test_each_way_to_start_it(tmp_path, program, how):
    name, env = program.name if how in SEARCHES else program, {"PATH": f"/missing::{program.parent}"}
    assert run_both_ways(tmp_path, build("launch.c"), "start", how, name, "word", env=env) == HELLO


@pytest.mark.parametrize("how", WAYS + SEARCHES)
def test_an_ordinary_program_is_still_traced(tmp_path, how):
    assert run_both_ways(tmp_path, build("launch.c"), "start", how, with_mock("work.c"), "simple").status == 0
    assert counts(tmp_path / "traces") == [1]


@pytest.mark.parametrize("how", ["execve", "execlp", "posix_spawnp"])
def test_the_error_for_a_missing_program(tmp_path, how):
    outcome = run_both_ways(tmp_path, build("launch.c"), "start", how, "missing", "word")
    assert outcome == Outcome(1, f"error {errno.ENOENT}\n", "")


def test_as_the_interpreter_of_a_script_and_from_a_vfork(tmp_path, program):
    (script := tmp_path / "script").write_text(f"#! {program} word\n")
    script.chmod(0o755)
    code = f"import subprocess; subprocess.run(['{script}'], check=True)"
    assert run_both_ways(tmp_path, sys.executable, "-c", code) == HELLO


def test_as_the_command_of_run(tmp_path, program):
    assert run(tmp_path, RANKTRACE, "run", "--", program, traced=False) == HELLO


def test_a_static_launcher_starts_musl_and_ranks(tmp_path):
    words = [RANKTRACE, "run", "--", build("launch.c", "-static"), "start", "execv"]
    assert run(tmp_path, *words, foreign("musl"), traced=False) == HELLO
    assert run(tmp_path, *words, with_mock("work.c"), "simple", traced=False).errors == ""
    assert counts(tmp_path / "traces") == [1]


def test_a_rank_that_musl_starts_is_traced(tmp_path):
    env = {"THEN": f"{with_mock('work.c')} simple"}
    assert run_both_ways(tmp_path, "env", foreign("musl"), env=env) == Outcome(0, "hello\ndone\n", "")
    assert counts(tmp_path / "traces") == [1]


def test_where_the_library_is_out_of_reach_other_preloads_stay(tmp_path):
    copy = shutil.copy(LIBRARY, tmp_path)
    script = f"import os; os.remove('{copy}'); os.execlp('printenv', 'printenv', 'LD_PRELOAD')"
    env = {"LD_PRELOAD": f"libm.so.6 {copy}:libdl.so.2"}
    assert run(tmp_path, sys.executable, "-c", script, env=env) == Outcome(0, "libm.so.6 libdl.so.2\n", "")
