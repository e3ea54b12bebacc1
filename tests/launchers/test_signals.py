"""A signal from the launcher reaches the job once, however the launcher sends it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from launched import traced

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


def test_one_for_the_group_is_not_repeated_and_one_for_run_alone_is_passed_on(tmp_path):
    command = [*traced(tmp_path), sys.executable, "-c", NAME_SIGNALS]
    groups = range(100000, 102000) if os.geteuid() == 0 else None  # which make /proc/PID/status long
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, extra_groups=groups
    ) as run:
        try:
            assert run.stdout.readline() == "ready\n"
            wait_until(lambda: list(tmp_path.glob("*.rtrace")), "the watcher to start")
            _, watcher = children(run.pid)
            run.send_signal(signal.SIGSTOP)  # so that a second signal could not merge with the first
            os.killpg(run.pid, signal.SIGUSR1)
            assert run.stdout.readline() == "SIGUSR1\n"
            run.send_signal(signal.SIGCONT)
            run.send_signal(signal.SIGUSR2)
            assert run.stdout.readline() == "SIGUSR2\n"
            wait_until(lambda: not has_pending_signal(watcher), "the watcher to hear of it")
            run.send_signal(signal.SIGUSR1)
            assert run.stdout.readline() == "SIGUSR1\n"
        finally:
            os.killpg(run.pid, signal.SIGKILL)
