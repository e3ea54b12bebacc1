"""Fixtures and options for every pytest suite here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Job  # noqa: E402


@pytest.fixture
def new_job(tmp_path: Path) -> Iterator[Callable[..., Job]]:
    """Makes a Job from Job's keyword arguments. None of its processes outlives the test."""
    jobs: list[Job] = []
    with ExitStack() as stack:

        def make(**options) -> Job:
            jobs.append(Job(tmp_path / f"job{len(jobs) or ''}", **options))
            stack.callback(jobs[-1].close)
            return jobs[-1]

        yield make


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--no-skips", action="store_true", help="fail each skipped test that needs no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"only GPU tests may skip: {report.longrepr}"
    return report
