"""The reader's offsets and constants against each interpreter's own headers."""

from pathlib import Path

import pytest
from interpreters import ROOT, every_python
from layout import differences, free_threaded_differences


@every_python
def test_layout_matches_headers(python: Path, tmp_path: Path) -> None:
    assert differences(python, tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_free_threaded_layout_matches_headers(version: str, tmp_path: Path) -> None:
    assert free_threaded_differences(ROOT / f".deps/python-{version}/bin/python", tmp_path) == []
