"""launch.py RANKS RESTARTS COMMAND...: ends the survivors of a failure and starts again, as torchrun does.

A restarted command gets the word "healthy".
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

size, restarts, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
store = socket.create_server(("127.0.0.1", 0))


def attempt(number: int) -> bool:
    Path("world").unlink(missing_ok=True)
    shared = {**os.environ, "WORLD_SIZE": str(size), "TORCHELASTIC_RESTART_COUNT": str(number)}
    words = command + ["healthy"] * (number > 0)
    ranks = [{**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(size)]
    workers = {worker.pid: worker for worker in (subprocess.Popen(words, env=env) for env in ranks)}
    status = 0
    while workers and not status:
        pid, status = os.wait()
        workers.pop(pid).returncode = status
    for worker in workers.values():
        worker.terminate()
    for worker in workers.values():
        worker.wait()
    return status == 0


sys.exit(0 if any(attempt(number) for number in range(restarts + 1)) else 1)
