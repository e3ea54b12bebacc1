"""What the product's sources say, for tests that hold the documentation against them."""

import re

from .paths import ROOT

FOLDERS = ("common", "preload", "decoder")
TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|'(?:\\.|[^'\\])*'|"((?:\\.|[^"\\])*)\"""", re.S)


def product_variables() -> set[str]:
    """Every RANKTRACE_ name in a string of any source, whether it is read there or only advised."""
    sources = [path.read_text() for folder in FOLDERS for path in (ROOT / folder).rglob("*.[ch]")]
    strings = [string for source in sources for string in TOKEN.findall(source)]
    return {name for string in strings for name in re.findall(r"RANKTRACE_[A-Z_]+", string)}
