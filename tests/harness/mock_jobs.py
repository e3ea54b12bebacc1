"""Builds the programs in tests/harm/c, which call a mock of NCCL, and runs them without a network."""

import fcntl
import functools
import hashlib
import os
import select
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .command import Word, ranktrace
from .machine import clean_environment
from .paths import BUILD, LIBRARY, ROOT
from .waiting import PATIENCE

SOURCES = ROOT / "tests/harm/c"
SHARED = ("-shared", "-fPIC")


@functools.cache
def build(source: str, *flags: Word, name: str = "") -> Path:
    compiler = ["g++"] if source.endswith(".cpp") else ["gcc", "-std=gnu11", "-D_GNU_SOURCE"]
    command = [*compiler, "-O1", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-pthread"]
    command += ["-Wl,-z,now,-z,relro", f"-I{ROOT}", str(SOURCES / source), *map(str, flags)]
    inputs = [SOURCES / source, *sorted(SOURCES.glob("*.h")), *sorted(ROOT.glob("common/*.h"))]
    digest = hashlib.sha256(repr([command, name, [path.read_text() for path in inputs]]).encode())
    program = BUILD / "tests/harm" / digest.hexdigest()[:16] / (name or Path(source).stem)
    program.parent.mkdir(parents=True, exist_ok=True)
    with open(program.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            subprocess.run([*command, "-o", program.with_suffix(".partial")], check=True, timeout=PATIENCE)
            program.with_suffix(".partial").rename(program)
    return program


def mock() -> Path:
    return build("mock.c", *SHARED, name="libmock.so")


def with_mock(source: str, *flags: Word) -> Path:
    return build(source, mock(), *flags)


@functools.cache
def namespaces() -> list[str]:
    """The words that give a command a network and mounts of its own."""
    words = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*words, "true"], capture_output=True, timeout=PATIENCE).returncode:
        pytest.skip("needs root or user namespaces")
    return words


@contextmanager
def started(
    folder: Path,
    *command: Word,
    traced: bool = True,
    env: Mapping[str, Word] | None = None,
    first: str = "true",
) -> Iterator[subprocess.Popen[str]]:
    """Runs the shell command `first`, untraced, and then `command`. Kills whatever is left of them.

    "LIBRARY" in env's LD_PRELOAD stands for the library, or for nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    own = {"RANKTRACE_DIR": folder / "traces", "LD_PRELOAD": "LIBRARY", **(env or {})}
    own["LD_PRELOAD"] = str(own["LD_PRELOAD"]).replace("LIBRARY", str(LIBRARY) if traced else "")
    words = [*namespaces(), "sh", "-c", f'ulimit -c 0 && {first} && exec env "$@"', "sh"]
    words += [f"{name}={value}" for name, value in own.items()] + [str(word) for word in command]
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        words, cwd=folder, env=clean_environment(), preexec_fn=os.setpgrp, errors="replace", **pipes
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


DONE = Outcome(0, "done\n", "")


def finish(process: subprocess.Popen[str], seconds: float = PATIENCE) -> Outcome:
    output, errors = process.communicate(timeout=seconds)
    return Outcome(process.returncode, output, errors)


def run(folder: Path, *command: Word, seconds: float = PATIENCE, **options: Any) -> Outcome:
    with started(folder, *command, **options) as process:
        return finish(process, seconds)


def run_both_ways(folder: Path, *command: Word, **options: Any) -> Outcome:
    """The traces are in folder/traces."""
    untraced = run(folder / "plain", *command, traced=False, **options)
    traced = run(folder, *command, **options)
    assert traced == untraced, f"traced: {traced}\nuntraced: {untraced}"
    return untraced


def expect_line(process: subprocess.Popen[str], line: str, seconds: float = PATIENCE) -> None:
    assert process.stdout and select.select([process.stdout], [], [], seconds)[0], "the job hangs"
    assert process.stdout.readline() == f"{line}\n", finish(process)


def tell(process: subprocess.Popen[str], *commands: str) -> None:
    """For the scenario `obey`."""
    for command in commands:
        print(command, file=process.stdin, flush=True)
        expect_line(process, "ok")


def records(traces: Path, kind: str = "*") -> list[dict[str, Any]]:
    return ranktrace.dump("--call", kind, traces)


def counts(traces: Path) -> Sequence[int]:
    """Of the all-reduces, sorted."""
    return sorted(record["fields"]["count"] for record in records(traces, "ncclAllReduce"))
