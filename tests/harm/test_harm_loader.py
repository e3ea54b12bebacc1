"""The library leaves the loader, and the job's other libraries, as they would be untraced."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import LIBRARY
from harness.mock_jobs import (
    DONE,
    SHARED,
    Outcome,
    build,
    counts,
    mock,
    records,
    run,
    run_both_ways,
    with_mock,
)

GLIBC = tuple(map(int, platform.libc_ver()[1].split(".")))


def needs_glibc(*release):
    return pytest.mark.skipif(GLIBC < release, reason=f"needs glibc {release}")


def scenario(folder, name, *words):
    neighbour = build("mock.c", *SHARED, name="libneighbour.so")
    plugin = with_mock("plugin.c", *SHARED, f"-Wl,--enable-new-dtags,-rpath,{neighbour.parent}")
    return run_both_ways(folder, build("loader.c"), name, plugin, *words)


def system_library(name):
    path = subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
    if not os.path.isabs(path):
        pytest.skip(f"{name} is missing: run scripts/setup")
    return path


def elf(option):
    return subprocess.check_output(["readelf", "--wide", option, LIBRARY], text=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the list is for x86-64")
def test_the_exports_are_those_on_the_list():
    exported = re.findall(r"(?:GLOBAL|WEAK) +(?:DEFAULT|PROTECTED) +\d+ (\S+)", elf("--dyn-syms"))
    listed = Path(__file__).with_name("exports.txt").read_text().splitlines()
    assert sorted(exported) == [line for line in listed if not line.startswith("#")]


def test_the_library_needs_glibc_alone():
    dynamic = elf("--dynamic")
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
    older = {"libdl.so.2", "libpthread.so.0", "librt.so.1"} if GLIBC < (2, 34) else set()
    assert {name for name in needed - older if not name.startswith("ld-linux")} == {"libc.so.6"}
    assert not re.search("RPATH|RUNPATH|TEXTREL", dynamic)
    assert re.search(r"\(FLAGS_1\).*NOW.*NODELETE", dynamic)
    assert re.search(r"GNU_STACK.* RW ", elf("--segments"))


@pytest.mark.parametrize(
    ("name", "operations"),
    [
        ("a_local_plugin_finds_itself", 1),
        ("a_plugin_opens_by_its_runpath", 1),
        ("a_pending_error_is_kept", 1),
        ("a_deeply_bound_plugin", 1),
        ("a_child_uses_an_inherited_plugin", 1),
        ("a_child_loads_and_unloads", 2),
        ("the_job_uses_zstd_and_libunwind", 1),
        ("nccl_is_unloaded_and_loaded_again", 3),
        pytest.param("a_constructor_waits_for_a_thread", 1, marks=needs_glibc(2, 35)),
    ],
)
def test_a_scenario_goes_the_same_way_and_is_recorded(tmp_path, name, operations):
    assert scenario(tmp_path, name) == DONE
    assert counts(tmp_path / "traces") == [5] * operations
    assert len(records(tmp_path / "traces", "ncclCommSplit")) == operations  # not exported, under RELRO


def test_a_fork_while_another_thread_unloads_a_plugin(tmp_path):
    assert scenario(tmp_path, "fork_while_a_plugin_is_unloaded") == DONE
    assert records(tmp_path / "traces", "bind")


@needs_glibc(2, 34)
@pytest.mark.parametrize("soname", ["liblzma.so.5", "libunwind.so.8"])
def test_our_dependencies_do_not_stand_in_for_the_jobs(tmp_path, soname):
    own = build("mock.c", *SHARED, f"-Wl,-soname,{soname}", name=soname)
    user = build("interposer.c", *SHARED, "-Wl,--no-as-needed", own, f"-Wl,-rpath,{own.parent}")
    assert scenario(tmp_path, "the_job_gets_its_own_release", user) == DONE


def test_a_call_that_nccl_makes_of_itself_counts_once(tmp_path):
    assert run_both_ways(tmp_path, with_mock("work.c"), "simple") == DONE
    assert len(records(tmp_path / "traces", "ncclBroadcast")) == 1


@pytest.mark.parametrize("binding", ["now", "lazy"])
@pytest.mark.parametrize("fails", [False, True])
def test_cuda_get_device_loses_its_hook_only_once_it_has_worked(tmp_path, fails, binding):
    program, env = with_mock("work.c", f"-Wl,-z,{binding}"), {"MOCK_CUDA_FAILS": "1"} if fails else {}
    way = "hooked" if fails else "direct"
    assert run(tmp_path, program, "asks_for_its_device", env=env) == Outcome(0, f"{way}\ndone\n", "")
    assert bool(records(tmp_path / "traces", "error")) == fails


@pytest.mark.parametrize("order", ["LIBRARY {}", "{} LIBRARY"])
@pytest.mark.parametrize("other", ["interposer", "libjemalloc.so.2", "libasan.so", "libubsan.so"])
def test_a_second_preload(tmp_path, other, order):
    path = build("interposer.c", *SHARED) if other == "interposer" else system_library(other)
    env = {"LD_PRELOAD": order.format(path), "ASAN_OPTIONS": "detect_leaks=0"}
    seen = "the other preload saw listen\nthe other preload saw ncclAllReduce\n" * (other == "interposer")
    assert run_both_ways(tmp_path, with_mock("work.c"), "simple", env=env) == Outcome(0, f"{seen}done\n", "")
    assert counts(tmp_path / "traces") == [1]
    assert len(records(tmp_path / "traces", "listen")) == 1


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_that_links_a_sanitizer(tmp_path, sanitizer):
    program = with_mock("work.c", f"-fsanitize={sanitizer}")
    assert run_both_ways(tmp_path, "setarch", "-R", program, "simple") == DONE
    assert counts(tmp_path / "traces") == [1]


@pytest.mark.parametrize("flags", [[], ["-static-libgcc", "-static-libstdc++"]], ids=["shared", "static"])
def test_an_extension_of_python_throws_and_unwinds(tmp_path, flags):
    extension = build("exceptions.cpp", *SHARED, mock(), *flags)
    code = f"import ctypes; print(ctypes.CDLL('{extension}').unwind({not flags}))"
    assert run_both_ways(tmp_path, sys.executable, "-c", code) == Outcome(0, "1\n" if flags else "2\n", "")
    assert records(tmp_path / "traces", "cudaSetDevice")
