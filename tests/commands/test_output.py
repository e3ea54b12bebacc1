"""No -o writes over evidence."""

import os
import shutil

import pytest

from harness import ROOT, ranktrace
from harness.stored import stored

COMMANDS = [["report"], ["report", "--markdown"], ["export", "--perfetto"], ["pack"], ["pack", "--redact"]]


def evidence(kind):
    files = stored("absent").files()
    if kind in ("rtrace", "ring"):
        return next(data for name, data in files.items() if name.endswith(kind))
    if kind == "dump":
        return (ROOT / "tests/input/dumps/healthy-2.16.0.jsonl").read_bytes().splitlines()[0]
    if kind == "text pack":
        return ranktrace("pack", "--text", stored("absent").path).data
    return (ROOT / f"tests/traces/v1/absent.{kind}").read_bytes()


def check_refusal(folder, *words, stdin=b""):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "will not be written over" in ranktrace.refusal(*words, stdin=stdin)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("command", [*COMMANDS, ["doctor"]], ids=" ".join)
@pytest.mark.parametrize("kind", ["rtrace", "ring", "rtpack", "text pack", "tar.gz", "dump"])
def test_evidence_is_known_by_its_contents(tmp_path, command, kind):
    (path := tmp_path / "renamed").write_bytes(evidence(kind))
    check_refusal(tmp_path, *command, "-o", path, *([] if command == ["doctor"] else [stored("absent").path]))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_any_name(tmp_path, command, link):
    (log := tmp_path / "job.log").write_bytes(b"step\n" * 2000 + evidence("text pack"))
    link(log, tmp_path / "out")
    check_refusal(tmp_path, *command, "-o", tmp_path / "out", log)


def test_a_damaged_pack_is_known_by_its_name(tmp_path):
    (path := tmp_path / "job.rtpack").write_bytes(bytes(5000) + evidence("rtpack"))
    check_refusal(tmp_path, "pack", "-o", path, stored("absent").path)


def test_a_new_file_is_not_named_like_a_trace(tmp_path):
    check_refusal(tmp_path, "report", "-o", tmp_path / "new.rtrace", stored("absent").path)


@pytest.mark.parametrize("command", COMMANDS[:3], ids=" ".join)
def test_an_earlier_report_is_replaced_even_among_the_traces(tmp_path, command):
    shutil.copy(stored("absent").path, tmp_path)
    for _ in range(2):
        ranktrace(*command, "-o", tmp_path / "out", tmp_path)
    assert b"AllReduce" in (tmp_path / "out").read_bytes()


def test_an_empty_file_from_mktemp_takes_a_pack(tmp_path):
    (path := tmp_path / "job.rtpack").touch()
    ranktrace("pack", "-o", path, stored("absent").path)
    stored("absent").check(ranktrace.diagnose(path))
