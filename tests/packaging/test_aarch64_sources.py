"""The code that only aarch64 builds still compiles. The long tests run it."""

import shutil

import pytest
from arm import build

from harness import ROOT
from harness.sources import FOLDERS

pytestmark = pytest.mark.slow


def test_it_compiles(tmp_path):
    if not shutil.which("aarch64-linux-gnu-gcc"):
        pytest.skip("the cross compiler is missing: run scripts/setup --all")
    files = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.[chS]")]
    sources = [path for path in files if "aarch64" in path.name + path.read_text()]
    assert sources
    flags = ["-c", "-O0", "-Wall", "-Werror", '-DRANKTRACE_VERSION=""']
    flags += ["-idirafter", "/usr/include", "-idirafter", "/usr/include/stb"]
    for source in {path.with_suffix(".c") if path.suffix == ".h" else path for path in sources} & set(files):
        build(tmp_path / "object.o", *flags, source)
