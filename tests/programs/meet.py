"""A rendezvous as a TCP store makes it: rank 0 listens, and the others dial until PATIENCE has passed."""

import os
import socket
import time
from pathlib import Path

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
port = int(os.environ["MASTER_PORT"])
deadline = time.monotonic() + float(os.environ.get("PATIENCE", 600))


def dial() -> socket.socket:
    while True:
        try:
            return socket.create_connection((os.environ["MASTER_ADDR"], port), timeout=0.3)  # the dial
        except OSError:
            Path(f"refused.{rank}").touch()
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


if rank == 0:
    server = socket.create_server((os.environ.get("LISTEN_ON", ""), port))  # the listener
    Path("ready.0").write_text(str(os.getpid()))
    for peer in [server.accept()[0] for _ in range(size - 1)]:
        peer.send(b"!")
else:
    Path(f"ready.{rank}").write_text(str(os.getpid()))
    assert dial().recv(1)
