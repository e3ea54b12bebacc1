"""The benchmark's rows still run, and the library records all that they count. No figure is judged."""

import subprocess
import sys
from pathlib import Path

import pytest
from bench import LIBRARY_ROWS


@pytest.mark.long
@pytest.mark.parametrize("row", LIBRARY_ROWS)
def test_a_row_can_be_measured(row):
    command = [sys.executable, Path(__file__).with_name("bench.py"), "--quick", row]
    _warning, *figures = subprocess.check_output(command, text=True, timeout=900).splitlines()
    assert figures
