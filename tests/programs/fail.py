"""fail.py FAULT: a rank with no GPU that fails once it has a socket, or with "import" before that."""

import ctypes
import faulthandler
import os
import signal
import socket
import sys
import time

fault = sys.argv[1]
faulthandler.enable()


def load_batch() -> None:
    if fault == "exception":
        raise KeyError("a secret")  # the raise
    if fault == "graceful":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
        open("ready.0", "w").close()
        time.sleep(600)
    if fault == "worker" and os.fork():
        raise RuntimeError(f"a worker died: {os.wait()}")
    if fault in ("segv", "worker"):
        ctypes.string_at(16)  # the wild read
    if fault == "caught":
        try:
            raise KeyError("a secret")
        except KeyError:
            pass


if fault == "import":
    __import__("no_such_module")  # the import
socket.create_server(("127.0.0.1", 0))
load_batch()
