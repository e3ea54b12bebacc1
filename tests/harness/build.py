"""Compiles the C jobs, each once, however many pytest workers ask."""

import fcntl
import hashlib
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .paths import BUILD, C_JOBS, CUDA, nccl_folder

NCCLS = ["2.14.3", "2.22.3", "2.28.9", "2.32.7"]
DEFAULT_NCCL = "2.28.9"


def build_c(name: str | Path, nccl: str = DEFAULT_NCCL, flags: Sequence[str] = (), link: bool = True) -> Path:
    """Builds tests/programs/NAME.c, or the file at a Path. Without `link` it gets neither NCCL nor CUDA."""
    source = name if isinstance(name, Path) else C_JOBS / f"{name}.c"
    folder = nccl_folder(nccl)
    command = ["gcc", f"@{C_JOBS}/compile_flags.txt", "-O1", "-g", "-pthread", f"-I{C_JOBS}", str(source)]
    command += [f"-isystem{CUDA}/include", f"-isystem{folder}/include", *flags]
    if link:
        command += [f"-L{CUDA}/lib64", f"-L{folder}/lib", "-l:libnccl.so.2", "-lcudart"]
    inputs = [source, C_JOBS / "compile_flags.txt", *sorted(C_JOBS.glob("*.h"))]
    digest = hashlib.sha256(repr([command, [path.read_text() for path in inputs]]).encode()).hexdigest()
    program = BUILD / "tests/c_jobs" / digest[:16] / source.stem
    program.parent.mkdir(parents=True, exist_ok=True)
    with open(program.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            partial = program.with_suffix(".partial")
            subprocess.run([*command, "-o", partial], check=True, timeout=120)
            partial.rename(program)
    return program


def line_of(name: str | Path, mark: str) -> str:
    """A pattern for FILE:LINE of the one line, in a C job or the file at a Path, that holds `mark`."""
    source = name if isinstance(name, Path) else C_JOBS / f"{name}.c"
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if mark in line)
    return rf"{source.stem}\{source.suffix}:{number}\b"
