"""Runs inside a job's machine, and starts, watches and kills processes there for machine.py.

Each line of input is a JSON list of a function's name and its arguments, and is answered by one line.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
statuses: dict[int, int] = {}


def spawn(command: list[str], variables: dict[str, str], folder: str, output: str, errors: str) -> int:
    environment = {**os.environ, **variables}
    if "LD_PRELOAD" in variables and "LD_PRELOAD" in os.environ:
        environment["LD_PRELOAD"] += ":" + os.environ["LD_PRELOAD"]
    append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    files = [(0, os.devnull, os.O_RDONLY), (1, output, append), (2, errors, append)]
    os.chdir(folder)
    return os.posix_spawnp(
        command[0],
        command,
        environment,
        file_actions=[(os.POSIX_SPAWN_OPEN, *file, 0o644) for file in files],
        setsigdef=[signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ],
    )


def reap(flags: int) -> None:
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, flags))[0]:
            statuses[child[0]] = os.waitstatus_to_exitcode(child[1])


def poll(pid: int) -> int | None:
    reap(os.WNOHANG)
    return statuses.get(pid)


def descendants(pid: int) -> list[int]:
    """Parents come before their children."""
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def send(pid: int, number: int) -> None:
    if pid not in descendants(os.getpid()):
        raise ProcessLookupError(f"{pid} is no process of this job")
    os.kill(pid, number)


def thread_states(pid: int) -> set[str]:
    states = set()
    with suppress(OSError):
        for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
            with suppress(OSError):
                states.add(stat.read_text(errors="replace").rpartition(")")[2].split()[0])
    return states


def signal_each(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def stop_all() -> list[int]:
    """Returns those that were not stopped already, parents first. Threads run on for a while after a
    SIGSTOP, so this waits for them."""
    seen: list[int] = []
    running: list[int] = []
    deadline = time.monotonic() + 5
    while True:
        fresh = [pid for pid in descendants(os.getpid()) if pid not in seen]
        seen += fresh
        running += [pid for pid in fresh if "T" not in thread_states(pid)]
        signal_each(fresh, signal.SIGSTOP)
        stands = not any(thread_states(pid) & {"R", "S"} for pid in seen)
        if not fresh and (stands or time.monotonic() > deadline):
            return running
        time.sleep(0.001)


def resume(pids: list[int]) -> None:
    """Children first, so that no parent finds its child stopped."""
    signal_each(reversed(pids), signal.SIGCONT)


def kill_all() -> None:
    """Stops all first, so that none sees another die. Kills children first, so that none is woken."""
    stop_all()
    signal_each(reversed(descendants(os.getpid())), signal.SIGKILL)
    reap(0)


def bring_up_loopback() -> None:
    """Without `ip`, which GPU images seldom have."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main() -> None:
    if os.environ.pop("JOB_OWN_NETWORK", None):
        bring_up_loopback()
    functions: list[Callable[..., object]] = [spawn, poll, descendants, send, stop_all, resume, kill_all]
    by_name = {function.__name__: function for function in functions}
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            try:
                print(json.dumps({"value": by_name[name](*arguments)}), flush=True)
            except OSError as error:
                print(json.dumps({"error": str(error)}), flush=True)
    finally:
        kill_all()


if __name__ == "__main__":
    main()
