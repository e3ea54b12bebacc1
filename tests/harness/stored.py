"""The stored traces in tests/traces, and commands on traces that no job is writing."""

import functools
import json
import re
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from .job import PATIENCE, Word
from .paths import BUILD, RANKTRACE, ROOT
from .verdict import Verdict

TRACES = ROOT / "tests/traces"


@functools.cache
def format_version() -> int:
    return int(re.findall(rb"trace format (\d+)", Decoder().run("--version").stdout)[0])


class Decoder:
    """One build of `ranktrace`."""

    def __init__(self, program: Path = RANKTRACE) -> None:
        self.program = program

    def run(self, *words: Word, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        command = [str(word) for word in (self.program, *words)]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE)
        assert b"Sanitizer" not in result.stderr, result.stderr.decode(errors="replace")
        return result

    def diagnose(self, *arguments: Word, stdin: bytes = b"") -> Verdict:
        as_json, as_text = (self.run("diagnose", *flag, *arguments, stdin=stdin) for flag in (["--json"], []))
        text = (as_text.stdout or as_text.stderr).decode()
        return Verdict(as_json.stdout.decode(), text, [as_json.returncode, as_text.returncode])

    def refusal(self, *arguments: Word) -> str:
        """What `diagnose` says when it must exit with 2."""
        result = self.run("diagnose", *arguments)
        assert (result.returncode, result.stdout) == (2, b"")
        return result.stderr.decode()

    def dump(self, *arguments: Word) -> list[dict[str, Any]]:
        result = self.run("dump", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]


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
