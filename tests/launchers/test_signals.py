"""A signal from the launcher reaches the job once, however the launcher sends it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from launcher_jobs import traced

from harness import wait_until

NAME_SIGNALS = """
import signal
wanted = {signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
signal.alarm(100)
print("ready", flush=True)
while True:
    print(signal.sigwait(wanted).name, flush=True)
"""


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def has_pending_signal(pid):
    return "ShdPnd:\t0000000000000000" not in Path(f"/proc/{pid}/status").read_text()


@contextmanager
def naming_signals(folder, *wrapper):
    """Gives the process that was started, and the pids of `run`, its command and its watcher."""
    command = [*wrapper, *traced(folder), sys.executable, "-c", NAME_SIGNALS]
    groups = range(100000, 102000) if os.geteuid() == 0 else None  # which make /proc/PID/status long
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, extra_groups=groups
    ) as first:
        try:
            assert first.stdout.readline() == "ready\n"
            wait_until(lambda: list(folder.glob("*.rtrace")), "the watcher to start")
            run = int(children(first.pid)[0]) if wrapper else first.pid
            yield first, run, *map(int, children(run))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(first.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "wrapper", [[], ["sh", "-c", 'trap : USR1; "$@"; true', "sh"]], ids=["bare", "wrapped"]
)
def test_one_for_the_group_is_not_repeated_and_one_for_run_alone_is_passed_on(tmp_path, wrapper):
    with naming_signals(tmp_path, *wrapper) as (first, run, _, watcher):
        os.kill(run, signal.SIGSTOP)  # so that a second signal could not merge with the first
        os.killpg(first.pid, signal.SIGUSR1)
        assert first.stdout.readline() == "SIGUSR1\n"
        os.kill(run, signal.SIGCONT)
        os.kill(run, signal.SIGUSR2)
        assert first.stdout.readline() == "SIGUSR2\n"
        wait_until(lambda: not has_pending_signal(watcher), "the watcher to hear of it")
        os.kill(run, signal.SIGUSR1)
        assert first.stdout.readline() == "SIGUSR1\n"


def test_a_search_by_name_finds_the_watcher_only_with_the_command(tmp_path):
    """Otherwise a signal for all that are named ranktrace would pass for one that the command got too."""
    with naming_signals(tmp_path) as (_, _, command, watcher):
        own, its = (Path(f"/proc/{pid}/cmdline").read_text() for pid in (command, watcher))
        assert its.endswith(own)
        assert "ranktrace" not in its.removesuffix(own) + Path(f"/proc/{watcher}/comm").read_text()


@pytest.mark.parametrize("watcher_too", [False, True])
def test_sigkill_ends_the_command_and_its_output(tmp_path, watcher_too):
    with naming_signals(tmp_path) as (first, run, _, watcher):
        if watcher_too:
            os.kill(watcher, signal.SIGKILL)
        os.kill(run, signal.SIGKILL)
        assert first.communicate(timeout=30) == ("", None)
