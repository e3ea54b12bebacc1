"""Lists what a release lacks of the names and layouts that ranktrace relies on, and the calls that it has
gained and that nobody has looked at. Exits with 1 if there is any, and with 2 if a release cannot be fetched.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from check_nccl import check_nccl
from check_python import check_python
from check_torch import check_torch
from releases import FetchError, fetch_nccl, fetch_python, fetch_torch

from harness.paths import DEPS

PROJECTS = {
    "torch": ("PyTorch", fetch_torch, check_torch),
    "nccl": ("NCCL", fetch_nccl, check_nccl),
    "python": ("CPython", fetch_python, check_python),
}


def release(word: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?:py|c)?(torch|nccl|python)(?:==?(\d+(?:\.\d+)*))?", word.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(
            f"'{word}' is not like torch, torch==2.9, nccl==2.32.7 or python==3.14"
        )
    return match[1], match[2] or ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-upstream", description=__doc__)
    parser.add_argument(
        "releases",
        nargs="*",
        type=release,
        metavar="RELEASE",
        help="torch, nccl or python for the newest, or with ==VERSION. Without any, the newest of each.",
    )
    status = 0
    for project, wanted in parser.parse_args().releases or map(release, PROJECTS):
        title, fetch, check = PROJECTS[project]
        with tempfile.TemporaryDirectory(prefix=".upstream-", dir=DEPS) as scratch:  # /tmp may be too small
            try:
                version, folder = fetch(wanted, Path(scratch))
            except FetchError as error:
                print(f"check-upstream: cannot fetch {title} {wanted}: {error}", file=sys.stderr)
                status = 2
                continue
            result = check(version, folder, Path(scratch))
        print(f"{title} {version}: {result.summary}")
        for label, lines in (("lacks", result.lacks), ("gained", result.gained)):
            for line in lines:
                print(f"  {label}: {line}")
                status = max(status, 1)
        sys.stdout.flush()
    return status


if __name__ == "__main__":
    sys.exit(main())
