"""Fetches releases. Each function returns the release's full version and its folder.

`wanted` is a version, its first parts, or empty for the newest. What scripts/setup has installed is used as
it is; anything else goes under `scratch`.
"""

import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from harness.paths import DEPS, nccl_folder

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input"]
CONDA_FORGE = ["--override-channels", "--channel", "conda-forge"]


class FetchError(Exception):
    pass


@dataclass
class Result:
    summary: str = ""
    lacks: list[str] = field(default_factory=list)
    gained: list[str] = field(default_factory=list)


def version_number(version: str) -> int:
    """21600 for 2.16.0, as the library numbers releases."""
    major, minor, patch = map(int, version.split(".")[:3])
    return major * 10000 + minor * 100 + patch


def run(*command: str | Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=1800, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FetchError(error) from None
    if result.returncode:
        raise FetchError(result.stderr.strip() or result.stdout.strip())
    return result.stdout


def newest(versions: list[str], wanted: str) -> str:
    """Leaves out release candidates."""
    final = [version for version in versions if re.fullmatch(r"\d+\.\d+\.\d+", version)]
    fitting = [version for version in final if not wanted or f"{version}.".startswith(f"{wanted}.")]
    if not fitting:
        raise FetchError("the index has no such release")
    return max(fitting, key=version_number)


def newest_on_pypi(package: str, wanted: str) -> str:
    """pip lists only what this Python can install, unless told otherwise."""
    listing = run(*PIP, "index", "versions", "--ignore-requires-python", package)
    return newest(re.findall(r"\d[\w.+]*", listing.partition("Available versions:")[2]), wanted)


def unpack_wheel(pin: str, members: str, scratch: Path) -> None:
    run(*PIP, "download", "--no-deps", "--only-binary", ":all:", "--dest", scratch, pin)
    (path,) = scratch.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(scratch, [name for name in wheel.namelist() if re.match(members, name)])


def fetch_torch(wanted: str, scratch: Path) -> tuple[str, Path]:
    version = newest_on_pypi("torch", wanted)
    if (DEPS / f"torch-{version}/.installed").exists():
        return version, next(DEPS.glob(f"torch-{version}/lib/*/site-packages/torch"))
    members = r"torch/(lib/libtorch_(cpu|cuda|python)\.so|include/(c10|torch)/|distributed/|[^/]*\.py)"
    unpack_wheel(f"torch=={version}", members, scratch)
    return version, scratch / "torch"


def fetch_nccl(wanted: str, scratch: Path) -> tuple[str, Path]:
    version = newest_on_pypi("nvidia-nccl-cu12", wanted)
    if (DEPS / f"nccl-{version}/.installed").exists():
        return version, nccl_folder(version)
    unpack_wheel(f"nvidia-nccl-cu12=={version}", "nvidia/nccl/", scratch)
    return version, scratch / "nvidia/nccl"


def fetch_python(wanted: str, scratch: Path) -> tuple[str, Path]:
    """The layout is fixed within a minor release, so any of its patches will do."""
    found = json.loads(run("micromamba", "search", "--json", *CONDA_FORGE, "python"))["result"]["pkgs"]
    minor = newest([package["version"] for package in found], wanted).rpartition(".")[0]
    if (DEPS / f"python-{minor}/.complete").exists():
        return minor, DEPS / f"python-{minor}"
    run("micromamba", "create", "--yes", "--prefix", scratch / "python", *CONDA_FORGE, f"python={minor}")
    return minor, scratch / "python"
