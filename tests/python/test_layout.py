"""The reader's offsets and constants against each interpreter's own headers."""

from pathlib import Path

from interpreters import every_python
from layout import differences


@every_python
def test_layout_matches_headers(python: Path, tmp_path: Path) -> None:
    assert differences(python, tmp_path) == []
