"""Fixtures and options for every pytest suite here."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, Job  # noqa: E402
from harness.invariants import check_any_job  # noqa: E402
from harness.machine import TOO_FEW_GPUS  # noqa: E402

os.environ["XDG_CONFIG_HOME"] = str(BUILD / "tests/config")  # so that no key is made in the user's home


@pytest.fixture
def new_job(tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[Callable[..., Job]]:
    """Makes a Job from Job's keyword arguments. None of its processes outlives the test.

    Afterwards a redacted tail of its traces must give the same verdict."""
    jobs: list[Job] = []
    with ExitStack() as stack:

        def make(**options) -> Job:
            options.setdefault("real_gpus", pytestconfig.getoption("--real-gpus"))
            jobs.append(Job(tmp_path / f"job{len(jobs) or ''}", **options))
            stack.callback(jobs[-1].close)
            return jobs[-1]

        yield make
    for job in jobs:
        check_any_job(job)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--no-skips", action="store_true", help="fail each skipped test that needs no GPU")
    parser.addoption("--need-gpus", action="store_true", help="fail each test that skips for want of any GPU")
    parser.addoption("--real-gpus", action="store_true", help="run every job on real GPUs")
    parser.addoption("--real-launchers", action="store_true", help="launch each case as its header says")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A lengthy test that began last would keep one worker busy while the others idle."""
    items.sort(key=lambda item: not item.get_closest_marker("lengthy"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    option = "--need-gpus" if item.get_closest_marker("gpu") else "--no-skips"
    if report.skipped and item.config.getoption(option) and TOO_FEW_GPUS not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped in spite of {option}: {report.longrepr}"
    return report
