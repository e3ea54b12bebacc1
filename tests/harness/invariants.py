"""What must hold for the traces of any job: its packs give its verdict, and its advice can be pasted."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import PATIENCE, RANKTRACE, Job
from harness.trace_bytes import members, packed, with_header

AGEING_SECONDS = 17
ODD_HOST = "a b;$(c)"


def ranktrace(*words: str | Path, stdin: bytes = b"") -> bytes:
    env = os.environ | {"RANKTRACE_REDACT_KEY": "for the tests"}
    command = [str(word) for word in (RANKTRACE, *words)]
    return subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=PATIENCE).stdout


def essence(report: dict[str, Any], warnings: bool = True) -> dict[str, Any]:
    """All of `diagnose --json` that holds no name."""
    findings = [
        [finding[key] for key in ("code", "severity", "certainty", "suspects")]
        + [len(finding[key]) for key in ("processes", "advice")]
        for finding in report["findings"]
        if warnings or finding["code"] != "straggler"
    ]
    ranks = [
        [row["rank"], row["operations"], wait and [wait[key] for key in ("op", "barrier", "seq", "peer")]]
        for row in report["ranks"]
        for wait in [row["waiting_in"]]
    ]
    counts = [report["coverage"][key] for key in ("ranks_expected", "ranks_seen")]
    return {"state": report["state"], "findings": findings, "ranks": ranks, "counts": counts}


def check_same_verdict(traces: Path, *options: str) -> None:
    """The traces must have stopped changing. While they are fresh, their age may still change a verdict."""
    pack, deadline = ranktrace("pack", *options, traces), time.monotonic() + AGEING_SECONDS
    while pack:
        is_last = time.monotonic() > deadline
        reports = ranktrace("diagnose", "--json", traces), ranktrace("diagnose", "--json", "-", stdin=pack)
        expected, seen = (essence(json.loads(report), "--tail" not in options) for report in reports)
        if seen == expected:
            return
        assert not is_last, f"pack {' '.join(options)} {traces} gives\n{seen}\nand not\n{expected}"
        time.sleep(1)
    assert not ranktrace("diagnose", "--json", traces), f"{traces} cannot be packed"


def check_advice_is_quoted(traces: Path) -> None:
    """Gives every host a name that a shell would obey."""
    pack = [with_header(trace, host=ODD_HOST.encode()) for trace in members(ranktrace("pack", traces))]
    report = json.loads(ranktrace("diagnose", "--json", "-", stdin=packed(pack)) or "{}")
    lines = [line for finding in report.get("findings", []) for line in finding["advice"] if ODD_HOST in line]
    assert [line for line in lines if ODD_HOST in line.replace(shlex.quote(ODD_HOST), "")] == []


def check_any_job(job: Job) -> None:
    """For a job that has been diagnosed, and whose processes are gone."""
    if (job.folder / "verdict.json").exists() and job.traces.is_dir():
        check_same_verdict(job.traces, "--redact", "--tail")
        check_advice_is_quoted(job.traces)
