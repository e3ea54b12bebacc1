"""Holds each NCCL and CUDA function that the library hooks or calls against the real headers and libraries.

The declarations are read from the library's source, so a new hook is checked without a change here.
"""

import functools
import re
import subprocess
from pathlib import Path

import pytest

from harness import LIBRARY, NCCLS, ROOT
from harness.paths import CUDA, nccl_folder

HERE = Path(__file__).resolve().parent
GPU_NAME = r"(?:nccl|cuda|cu)[A-Z]\w+"
CHANGED_IN_CUDA_12 = re.compile(r"cu(da)?Graph(Instantiate|ExecUpdate)(_v2)?")
HOOK = re.compile(rf"static (?P<type>[\w *]+?) ?entry0_(?P<name>{GPU_NAME}) ?(?P<parameters>\([^{{;]*\)) \{{")
LOOKUP = re.compile(
    r"(?P<type>(?:const )?\w+ \**)\(\*\w+\)(?P<parameters>\([^()]*\)) =\s+"
    rf'objects_find\w*\([^";]*"(?P<name>{GPU_NAME})"'
)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, timeout=120)


@functools.cache
def declarations() -> set[tuple[str, str]]:
    """Pairs of a name and the function type that the library gives it."""
    sources = [path for path in (ROOT / "preload").rglob("*.c") if re.search(GPU_NAME, path.read_text())]
    code = output("gcc", "-E", "-P", "-D_GNU_SOURCE", f"-I{ROOT}", *sources)
    matches = [*HOOK.finditer(code), *LOOKUP.finditer(code)]
    return {(match["name"], match["type"] + match["parameters"]) for match in matches}


@functools.cache
def exports(library: Path) -> set[str]:
    names = re.findall(r"\S+$", output("nm", "-D", "--defined-only", library), re.MULTILINE)
    return {name.partition("@")[0] for name in names}


def nccl_exports(version: str) -> set[str]:
    return exports(nccl_folder(version) / "lib/libnccl.so.2")


def disagreements(declared: set[tuple[str, str]], version: str) -> str:
    """The compiler's complaints. A per-thread twin has the signature of the function that it is named for."""
    checks = []
    for name, ours in sorted(declared):
        rule = "forwards" if CHANGED_IN_CUDA_12.fullmatch(name) else "same_abi"
        theirs = re.sub("_pt(sz|ds)$", "", name)
        checks.append(f'static_assert({rule}<{ours}, decltype({theirs})>, "{name}");')
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", f"-I{ROOT}", f"-include{HERE}/same_abi.hpp"]
    command += [f"-isystem{CUDA}/include", f"-isystem{nccl_folder(version)}/include", "-xc++", "-"]
    return subprocess.run(
        command, input="\n".join(checks), capture_output=True, text=True, timeout=120
    ).stderr


@pytest.mark.parametrize("version", NCCLS)
def test_signatures(version):
    header = (nccl_folder(version) / "include/nccl.h").read_text()
    known = set(re.findall(GPU_NAME, header))
    # The newest release has every name, so a misspelt one is caught there.
    declared = {
        (name, ours)
        for name, ours in declarations()
        if version == NCCLS[-1] or name in known or not name.startswith("nccl")
    }
    assert disagreements(declared, version) == ""


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("ncclCommCount", "int(void *)"),
        ("ncclCommCount", "int(void *, long *)"),
        ("cudaMalloc", "int(void **, int)"),
        ("ncclCommInitRank", "int(void **, int, struct unique_id *, int)"),
    ],
)
def test_a_wrong_signature_is_caught(name, wrong):
    assert f"static assertion failed: {name}" in disagreements({(name, wrong)}, NCCLS[-1])


def test_no_hook_escapes_the_check():
    built = set(re.findall(rf" hook_({GPU_NAME})$", output("nm", LIBRARY), re.MULTILINE))
    assert {"ncclAllReduce", "ncclCommGrow", "cudaStreamSynchronize_ptsz"} <= built
    assert built | {"ncclCommUserRank", "cuDeviceGet"} <= {name for name, _ in declarations()}


def test_no_type_or_constant_escapes_the_check():
    header = (ROOT / "preload/hooks/gpu_types.h").read_text()
    checks = (HERE / "constants.c").read_text()
    names = re.findall(r"struct \w+(?= \{)|\b[A-Z_]+(?= =)", header)
    assert names and [name for name in names if f"({name}," not in checks] == []


@pytest.mark.parametrize("version", NCCLS)
def test_the_library_exports_no_name_that_a_release_lacks(version):
    ours = {name for name in exports(LIBRARY) if re.fullmatch(GPU_NAME, name)}
    assert "ncclAllReduce" in ours
    assert ours - nccl_exports(version) - exports(CUDA / "lib64/libcudart.so") == set()


def test_every_call_that_takes_a_stream_is_hooked():
    header = (nccl_folder(NCCLS[-1]) / "include/nccl.h").read_text()
    operations = set(re.findall(r"^ncclResult_t\s+(nccl\w+)\([^;]*cudaStream_t", header, re.MULTILINE))
    assert "ncclAllReduce" in operations
    assert operations - {name for name, _ in declarations()} == set()
