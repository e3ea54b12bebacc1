"""Holds each NCCL and CUDA function that the library hooks or calls against the real headers and libraries.

A new hook is checked without a change here.
"""

import re

import pytest
from signatures import GPU_NAME, HERE, declarations, disagreements, exports, nccl_exports, output

from harness import LIBRARY, NCCLS, ROOT
from harness.paths import CUDA, nccl_folder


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
    assert disagreements(declared, nccl_folder(version)) == ""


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
    assert f"static assertion failed: {name}" in disagreements({(name, wrong)}, nccl_folder(NCCLS[-1]))


def test_no_hook_escapes_the_check():
    built = set(re.findall(rf" hook_({GPU_NAME})$", output("nm", LIBRARY), re.MULTILINE))
    assert {"ncclAllReduce", "ncclCommGrow", "cudaStreamSynchronize_ptsz"} <= built
    assert built | {"ncclCommUserRank", "cuDeviceGet"} <= {name for name, _ in declarations()}


def test_no_type_or_constant_escapes_the_check():
    header = (ROOT / "preload/hooks/shared/gpu_types.h").read_text()
    checks = (HERE / "constants.c").read_text()
    names = re.findall(r"struct \w+(?= \{)|\b[A-Z_]+(?= =)", header)
    assert names and [name for name in names if f"({name}," not in checks] == []


@pytest.mark.parametrize("version", NCCLS)
def test_the_library_exports_no_name_that_a_release_lacks(version):
    ours = {name for name in exports(LIBRARY) if re.fullmatch(GPU_NAME, name)}
    assert "ncclAllReduce" in ours
    assert ours - nccl_exports(nccl_folder(version)) - exports(CUDA / "lib64/libcudart.so") == set()


def test_every_call_that_takes_a_stream_is_hooked():
    header = (nccl_folder(NCCLS[-1]) / "include/nccl.h").read_text()
    operations = set(re.findall(r"^ncclResult_t\s+(nccl\w+)\([^;]*cudaStream_t", header, re.MULTILINE))
    assert "ncclAllReduce" in operations
    assert operations - {name for name, _ in declarations()} == set()
