"""The planted faults again, with the library and the decoder under ASan and UBSan."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT
from harness.stored import sanitized_build

CHECKED = BUILD / "checked"
SETTINGS = {
    "BUILD_TYPE": "None",
    "C_FLAGS": "-O1 -g1 -fsanitize=undefined -fno-sanitize-recover=all",
    "C_COMPILER_LAUNCHER": ROOT / "tests/hangs/sanitizing_cc",
    "SHARED_LINKER_FLAGS": "-fsanitize=address",
}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]


@pytest.mark.slow
@pytest.mark.lengthy
def test_the_quick_verdicts_under_the_sanitizers(tmp_path):
    run("cmake", "-S", ROOT, "-B", CHECKED, *(f"-DCMAKE_{name}={value}" for name, value in SETTINGS.items()))
    run("cmake", "--build", CHECKED, "--parallel", "2", "--target", "ranktrace_preload")
    shutil.copy(sanitized_build() / "ranktrace", CHECKED)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"RANKTRACE_BUILD": str(CHECKED), "ASAN_OPTIONS": "detect_leaks=0"}
    tests = ["-m", "not slow and not long", "-n2", f"--basetemp={tmp_path}", "tests/hangs/test_verdicts.py"]
    run(sys.executable, "-m", "pytest", "-q", *tests, env=env, cwd=ROOT)
    outputs = [path.read_text(errors="replace") for path in tmp_path.rglob("output.txt")]
    assert outputs and not [text for text in outputs if "runtime error" in text or "Sanitizer" in text]
