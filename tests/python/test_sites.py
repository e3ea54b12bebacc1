"""The call site of each collective, through the library, where it is tempted to reuse an earlier answer."""

from pathlib import Path

import pytest
from interpreters import every_python, output

from harness import BUILD, ranktrace

# Each collective's count is the line that it must be shown at.
PRELUDE = """\
import ctypes, gc, sys
nccl, comm, addresses = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), []
nccl.ncclCommInitAll(ctypes.byref(comm), 1, None)
gc.freeze()
def generated(file, line, calls):
    source = "\\n" * (line - 1) + "for _ in range(calls): nccl.ncclAllReduce(0, 0, line, 7, 0, comm, 0)"
    code = compile(source, file, "exec")
    addresses.append(id(code))
    exec(code, globals(), {"line": line, "calls": calls})
    del code
    gc.collect()
"""

PROGRAMS = {
    "lines_by_turns": """\
for _ in range(150):
    nccl.ncclAllReduce(0, 0, 13, 7, 0, comm, 0)
    nccl.ncclAllReduce(0, 0, 14, 7, 0, comm, 0)
""",
    "new_code_for_each_call": """\
for number in range(300):
    generated("made.py", 1 + number % 7, 1)
assert len(set(addresses)) < 150, "addresses were not reused"
""",
    "new_code_for_each_loop": """\
for number, file in enumerate([f"cell_{number}.py" for number in range(10)]):
    generated(file, 1 + number, 30)
assert len(set(addresses)) < 10, "addresses were not reused"
""",
}


def all_reduces(python: Path, folder: Path, program: str) -> list[dict]:
    noop, library = BUILD / "tests/bench/libbench_noop.so", BUILD / "libranktrace.so"
    output(python, "-c", PRELUDE + program, noop, LD_PRELOAD=str(library), RANKTRACE_DIR=str(folder))
    return ranktrace.dump("--call", "ncclAllReduce", folder)


@every_python
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_collective_has_its_own_line(python: Path, tmp_path: Path, name: str) -> None:
    records = all_reduces(python, tmp_path, PROGRAMS[name])
    assert len(records) == 300
    lines = [int(record["site"].split()[0].rpartition(":")[2]) for record in records]
    assert lines == [record["fields"]["count"] for record in records]


@every_python
def test_callers_far_up_the_stack_are_told_apart(python: Path, tmp_path: Path) -> None:
    program = """\
def nest(depth, count):
    return nest(depth - 1, count) if depth else nccl.ncclAllReduce(0, 0, count, 7, 0, comm, 0)
for _ in range(100):
    nest(60, 1)
    nest(60, 2)
"""
    records = all_reduces(python, tmp_path, program)
    first, second = ({r["fields"]["site"] for r in records if r["fields"]["count"] == n} for n in (1, 2))
    assert len(records) == 200 and 0 not in first | second and not first & second
