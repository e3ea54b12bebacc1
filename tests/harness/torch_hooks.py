"""What the built library hooks in PyTorch: the rows of common/torch_hooks.h, each with its symbols."""

import functools
import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .paths import LIBRARY, ROOT

ROW = re.compile(r'X\((\d+), +(\w+), +(\w+), +\w+, +(\d+), +"([^"]+)"\)')
TARGET_BYTES = 256  # struct torch_target


@dataclass(frozen=True)
class TorchHook:
    bit: int
    name: str
    part: str
    since: int  # 21200 is 2.12.0
    title: str


def torch_hooks() -> list[TorchHook]:
    rows = ROW.findall((ROOT / "common/torch_hooks.h").read_text())
    return [TorchHook(int(bit), name, part, int(since), title) for bit, name, part, since, title in rows]


@functools.cache
def targets() -> list[tuple[int, str]]:
    with tempfile.NamedTemporaryFile() as section:
        command = ["objcopy", "-O", "binary", "--only-section=torch_targets", str(LIBRARY), section.name]
        subprocess.run(command, check=True, timeout=60)
        data = Path(section.name).read_bytes()
    rows = [data[at : at + TARGET_BYTES] for at in range(0, len(data), TARGET_BYTES)]
    return [(row[0], row[1:].rstrip(b"\0").decode()) for row in rows]


def symbols_of(hook: TorchHook) -> list[str]:
    return [symbol for bit, symbol in targets() if bit == hook.bit]


def library_without(hooks: Iterable[TorchHook], path: Path) -> Path:
    """Writes a copy of the library in which these hooks have names that PyTorch lacks."""
    data = LIBRARY.read_bytes()
    for hook in hooks:
        for symbol in symbols_of(hook):
            data = data.replace(symbol.encode() + b"\0", symbol.replace("4c10d", "4c10x").encode() + b"\0")
    path.write_bytes(data)
    return path
