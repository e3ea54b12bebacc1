"""The stored traces in tests/traces, and the decoder under the sanitizers."""

import functools
import json
import re
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from .command import ranktrace
from .paths import BUILD, ROOT
from .verdict import Verdict

TRACES = ROOT / "tests/traces"


@functools.cache
def format_version() -> int:
    return int(re.findall(r"trace format (\d+)", ranktrace.output("--version"))[0])


class Stored:
    """An archive or a pack of one job, with the verdict that its planted fault calls for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name.partition(".")[0]
        self.expected: dict[str, Any] = json.loads(path.with_name("expected.json").read_text())[self.name]

    def files(self) -> dict[str, bytes]:
        with tarfile.open(self.path) as tar:
            return {member.name: file.read() for member in tar if (file := tar.extractfile(member))}

    def check(self, verdict: Verdict) -> None:
        expected = self.expected
        assert verdict.coverage["ranks_seen"] == expected["ranks"]
        if expected["state"] == "ok":
            verdict.check_healthy(expected["ranks"])
        else:
            details = {key: expected[key] for key in ("state", "waiting", "mention")}
            verdict.check_fault(expected["code"], expected["suspects"], **details)


def stored(name: str) -> Stored:
    return Stored(TRACES / f"v{format_version()}/{name}.tar.gz")


@functools.cache
def sanitized_build() -> Path:
    """The folder of the build with ASan and UBSan."""
    subprocess.run([ROOT / "tests/fuzz/build"], check=True, timeout=1800)
    return BUILD / "sanitized"
