"""One machine, with simulated GPUs or real ones, on which agent.py runs commands."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from .build import DEFAULT_NCCL, build_c
from .paths import CUDA, ROOT, SIMULATOR, nccl_folder

# Nothing of the caller's own job or settings may reach a test.
FOREIGN = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "NCCL_", "GLOO_", "TORCH_", "SIMGPU_", "SLURM_")
FOREIGN_TOO = ("OMPI_", "PMI_", "LD_PRELOAD")
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
TOO_FEW_GPUS = "too few GPUs"
# With PIDs of its own, a test's `attach` cannot find the machine's other jobs.
PRIVATE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
PRIVATE += ["--map-root-user"] if os.geteuid() else []


@functools.cache
def has_namespaces() -> bool:
    probe = subprocess.run([SIMULATOR, "--", "true"], capture_output=True, timeout=300)
    return probe.returncode == 0


@functools.cache
def can_be_private() -> bool:
    return subprocess.run([*PRIVATE, "true"], capture_output=True, timeout=60).returncode == 0


@functools.cache
def count_gpus() -> int:
    path = f"-Wl,-rpath,{CUDA}/lib64:{nccl_folder(DEFAULT_NCCL)}/lib"
    program = build_c(ROOT / "examples/hang.c", flags=[path])
    return int(subprocess.check_output([program, "--count-gpus"], timeout=120))


def need_gpus(count: int) -> None:
    """For a test in which ranks cannot share a real GPU."""
    if 0 < count_gpus() < count:
        pytest.skip(f"{TOO_FEW_GPUS}: needs {count}")


def clean_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name == "SIMGPU_BUILD" or not name.startswith(FOREIGN + FOREIGN_TOO)
    }


def simulated(nccl: str | None, shm: str | None, private: bool) -> tuple[list[str | Path], dict[str, str]]:
    """The command that leads into the machine, and its variables."""
    if (shm or private) and not has_namespaces():
        pytest.skip("needs root or user namespaces")
    command: list[str | Path] = [SIMULATOR] if has_namespaces() else [SIMULATOR, "--no-namespaces"]
    command += ["--shm", shm] if shm else []
    command += ["--nccl", nccl_folder(nccl) / "lib"] if nccl else []
    environment = clean_environment()
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    return [*command, "--"], environment


def real(nccl: str | None, shm: str | None, private: bool) -> tuple[list[str | Path], dict[str, str]]:
    """Like `simulated`. Ranks beyond JOB_GPUS share GPUs, which NCCL allows if they claim different hosts."""
    if not count_gpus():
        pytest.skip("needs a real GPU and a driver for CUDA 13")
    if shm:
        pytest.skip("only the simulator sizes /dev/shm")
    if private and not can_be_private():
        pytest.skip("needs root or user namespaces")
    folders = [nccl_folder(nccl) / "lib", CUDA / "lib64"] if nccl else []
    path = [*map(str, folders), *filter(None, [os.getenv("LD_LIBRARY_PATH")])]
    own = {"LD_LIBRARY_PATH": ":".join(path), "JOB_GPUS": str(count_gpus())}
    if can_be_private():
        return [*PRIVATE], clean_environment() | LOOPBACK | own | {"JOB_OWN_NETWORK": "1"}
    return [], clean_environment() | LOOPBACK | own | {"NCCL_RAS_ENABLE": "0"}  # RAS has a fixed port


class Machine:
    def __init__(self, nccl: str | None, shm: str | None, private: bool, real_gpus: bool) -> None:
        command, environment = (real if real_gpus else simulated)(nccl, shm, private)
        command += [sys.executable, "-I", "-S", Path(__file__).with_name("agent.py")]
        self.agent = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def call(self, function: str, *arguments: object) -> Any:
        assert self.agent.stdin and self.agent.stdout
        print(json.dumps([function, *arguments], default=str), file=self.agent.stdin, flush=True)
        answer = json.loads(self.agent.stdout.readline() or '{"error": "the machine has gone"}')
        if "error" in answer:
            raise OSError(f"{function}{arguments}: {answer['error']}")
        return answer["value"]

    def close(self) -> None:
        try:
            self.agent.communicate(timeout=60)
        finally:
            self.agent.kill()
