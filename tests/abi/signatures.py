"""The NCCL and CUDA functions that the library hooks or calls, read from its source.

`nccl` is a release's folder, with include/ and lib/.
"""

import functools
import re
import subprocess
from pathlib import Path

from harness.paths import CUDA, ROOT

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


def nccl_exports(nccl: Path) -> set[str]:
    return exports(nccl / "lib/libnccl.so.2")


def disagreements(declared: set[tuple[str, str]], nccl: Path) -> str:
    """The compiler's complaints. A per-thread twin has the signature of the function that it is named for."""
    checks = []
    for name, ours in sorted(declared):
        rule = "forwards" if CHANGED_IN_CUDA_12.fullmatch(name) else "same_abi"
        theirs = re.sub("_pt(sz|ds)$", "", name)
        checks.append(f'static_assert({rule}<{ours}, decltype({theirs})>, "{name}");')
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", f"-I{ROOT}", f"-include{HERE}/same_abi.hpp"]
    command += [f"-isystem{CUDA}/include", f"-isystem{nccl}/include", "-xc++", "-"]
    return subprocess.run(
        command, input="\n".join(checks), capture_output=True, text=True, timeout=120
    ).stderr
