"""The portable packages, as scripts/package makes them."""

import fcntl
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import BUILD, ROOT


class Packages(NamedTuple):
    wheel: Path
    prefix: Path  # the unpacked tarball
    sources: Path


def make_packages(processor, folder):
    """Copies them, since another worker may make them again."""
    with open(BUILD / "package.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made = subprocess.check_output([ROOT / "scripts/package", processor], text=True, timeout=1800)
        wheel, tarball, sources = (Path(shutil.copy(path, folder)) for path in made.splitlines())
    with tarfile.open(tarball) as tar:
        tar.extractall(folder)
    return Packages(wheel, folder / tarball.name.removesuffix(".tar.gz"), sources)


@pytest.fixture(scope="session")
def x86_64(tmp_path_factory):
    return make_packages("x86_64", tmp_path_factory.mktemp("x86_64"))


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory):
    return make_packages("aarch64", tmp_path_factory.mktemp("aarch64"))
