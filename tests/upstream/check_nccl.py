"""Holds the library's hooks against a release of NCCL."""

import re
from pathlib import Path

from releases import Result, version_number
from signatures import GPU_NAME, declarations, disagreements, nccl_exports

from harness import NCCLS, ROOT
from harness.paths import nccl_folder

# These neither wait for a peer nor give a GPU work that does.
LOCAL_CALLS = re.compile(
    "nccl(Comm(Count|CuDevice|Deregister|MemStats|QueryProperties|Register|UserRank|WindowDeregister)"
    "|DevCommDestroy|Get[A-Z]\\w*|(Gin|LLA2A|Lsa)\\w*(CreateRequirement|CalcSlots)|Mem(Alloc|Free)|Param\\w*"
    "|RedOp\\w*|ResetDebug\\w*|SetEncryption|Team\\w*|WinGetUserPtr)"
)
# The library reads transports from lines that have these.
LOG_TEXTS = [b"NCCL version ", b"via P2P/", b"via SHM/", b"via NET/", b"Using network"]


def unknown_calls(names: set[str]) -> list[str]:
    known = {name for name, _ in declarations()}
    public = {name for name in names if re.fullmatch(r"nccl[A-Z]\w+", name)}
    return sorted(name for name in public - known if not LOCAL_CALLS.fullmatch(name))


def newest_known_release() -> int:
    (number,) = re.findall(r"NEWEST_KNOWN_RELEASE = (\d+)", (ROOT / "preload/hooks/nccl/log.c").read_text())
    return int(number)


def check_nccl(version: str, folder: Path, scratch: Path) -> Result:
    exported = nccl_exports(folder)
    ours = {(name, kind) for name, kind in declarations() if name.startswith("nccl")}
    names = {name for name, _ in ours}
    # A release may lack what came after it.
    older = [known for known in NCCLS if version_number(known) <= version_number(version)] or NCCLS[:1]
    result = Result(f"{len(names & exported)} of the {len(names)} functions that are hooked or called")
    result.lacks = sorted(names & nccl_exports(nccl_folder(older[-1])) - exported)

    headers = "".join(path.read_text() for path in (folder / "include").rglob("*.h"))
    in_headers = set(re.findall(GPU_NAME, headers))
    complaints = disagreements({pair for pair in ours if pair[0] in in_headers & exported}, folder)
    changed = re.findall(r"static assertion failed: (\w+)", complaints)
    result.lacks += [f"the signature of {name}" for name in changed]
    if complaints and not changed:
        result.lacks.append(f"headers that compile: {complaints}")

    binary = (folder / "lib/libnccl.so.2").read_bytes()
    result.lacks += [f"a log line with '{text.decode()}'" for text in LOG_TEXTS if text not in binary]
    if version_number(version) > newest_known_release():
        result.lacks.append(
            "a log that is known: run tests/hosts/test_nccl_log.py, and raise NEWEST_KNOWN_RELEASE"
        )
    result.gained = [f"{name}, which has no hook" for name in unknown_calls(exported)]
    return result
