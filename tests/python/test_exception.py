"""Uncaught exceptions are reported, and the program cannot tell."""

from pathlib import Path

import pytest
from interpreters import every_python, run

PROLOGUE = """\
import os, probe, sys, time
if "PROBE_REPORT" in os.environ:
    assert probe.without_gil.probe_watch_uncaught() and probe.without_gil.probe_watch_uncaught()
time.sleep(0.001)
class Échec(Exception): pass
def descend(depth):
    if depth:
        descend(depth - 1)
    raise Échec("secret")
"""
RAISE, RECURSE, FIRST_LINE = ("descend", 9), ("descend", 8), 10

# The rest of the program, then the type and the places (function and line) that are reported.
CASES = {
    "plain": ("descend(1)", "Échec", [RAISE, RECURSE, ("<module>", FIRST_LINE)]),
    "deep": ("descend(100)", "Échec", [RAISE] + [RECURSE] * 31),
    "own_hook": (
        "sys.excepthook = lambda *_: os._exit(7)\n1 / 0",
        "ZeroDivisionError",
        [("<module>", FIRST_LINE + 1)],
    ),
    "interrupt": ("raise KeyboardInterrupt", "KeyboardInterrupt", [("<module>", FIRST_LINE)]),
    "caught": ("try: descend(1)\nexcept Échec: print('caught')", None, []),
    "exit": ("sys.exit(3)", None, []),
    "malformed_event": ("sys.audit('sys.excepthook'); sys.audit('sys.excepthook', 1, 2, 3, 4)", None, []),
}


@every_python
@pytest.mark.parametrize("case", CASES)
def test_uncaught_exception(python: Path, case: str, tmp_path: Path) -> None:
    source, type_name, places = CASES[case]
    job, report = tmp_path / "训练.py", tmp_path / "report"
    job.write_text(PROLOGUE + source, encoding="utf-8")
    report.touch()

    plain, watched = run(python, job), run(python, job, PROBE_REPORT=str(report))

    assert vars(watched) == vars(plain)
    expected = "".join(f"\t{job}\t{function}\t{line}" for function, line in places)
    assert report.read_text(encoding="utf-8") == (f"{type_name}{expected}\n" if type_name else "")
