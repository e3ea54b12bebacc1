"""An inference server with vLLM's shape of processes, that starts in a moment: server_shape.py nccl|gloo PORT

An HTTP server starts an engine, and that starts two workers. No variable gives a worker its rank, and it
waits for work on a pipe. On SIGTERM or SIGINT the server kills them all, as vLLM does. If a worker ends, the
engine ends the other, and the server exits with 0 all the same.
"""

import ctypes
import http.server
import json
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

BACKEND, PORT = sys.argv[1], int(sys.argv[2])
FOLDER = Path(os.environ["JOB_DIR"])
WORKERS, STEP_SECONDS, GRACE_SECONDS = 2, 0.05, 1
FLOAT32, SUM = 7, 0

if BACKEND == "gloo":
    import torch
    import torch.distributed as dist

CONTEXT = multiprocessing.get_context("fork" if BACKEND == "gloo" else "spawn")


class UniqueId(ctypes.Structure):
    _fields_ = (("data", ctypes.c_byte * 128),)


def join_gloo(rank, _):
    dist.init_process_group("gloo", init_method=f"file://{FOLDER}/store", rank=rank, world_size=WORKERS)
    group = dist.new_group(range(WORKERS))
    return lambda: dist.all_reduce(torch.zeros(64), group=group)


def join_nccl(rank, ids):
    cuda, nccl = ctypes.CDLL("libcudart.so.13"), ctypes.CDLL("libnccl.so.2")
    unique, comm, buffer = UniqueId(), ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cudaSetDevice(rank) == 0
    assert cuda.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(256)) == 0
    if rank == 0:
        assert nccl.ncclGetUniqueId(ctypes.byref(unique)) == 0
        ids.put(bytes(unique))
    else:
        unique = UniqueId.from_buffer_copy(ids.get())
    assert nccl.ncclCommInitRank(ctypes.byref(comm), WORKERS, unique, rank) == 0

    def all_reduce():
        assert nccl.ncclAllReduce(buffer, buffer, ctypes.c_size_t(64), FLOAT32, SUM, comm, None) == 0
        assert cuda.cudaStreamSynchronize(None) == 0

    return all_reduce


def on_request_to_end(handler):
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: handler())


def worker(rank, ids, engine):
    on_request_to_end(sys.exit)
    all_reduce = (join_gloo if BACKEND == "gloo" else join_nccl)(rank, ids)
    all_reduce()
    (FOLDER / f"partial.{rank}").write_text(str(os.getpid()))
    (FOLDER / f"partial.{rank}").rename(FOLDER / f"ready.{rank}")
    parent = multiprocessing.parent_process().sentinel
    while parent not in multiprocessing.connection.wait([engine, parent]) and engine.recv():
        with suppress(RuntimeError):  # the engine decides what a lost peer means
            all_reduce()
        (FOLDER / "serving").touch()
        time.sleep(STEP_SECONDS)
        engine.send(True)


def watch_workers(workers, pipes):
    multiprocessing.connection.wait([each.sentinel for each in workers])
    for pipe in pipes:
        with suppress(OSError):
            pipe.send(False)
    for each in workers:
        each.join(GRACE_SECONDS)
        each.kill()
        each.join()
    os._exit(1)


def engine(server):
    on_request_to_end(lambda: None)
    ids = CONTEXT.SimpleQueue()
    ours, theirs = zip(*(CONTEXT.Pipe() for _ in range(WORKERS)), strict=True)
    workers = [CONTEXT.Process(target=worker, args=(rank, ids, theirs[rank])) for rank in range(WORKERS)]
    for each in workers:
        each.start()
    threading.Thread(target=watch_workers, args=(workers, ours), daemon=True).start()
    server.send([each.pid for each in workers])
    while True:
        for _ in range(server.recv()):
            for pipe in ours:
                pipe.send(True)
            for pipe in ours:
                pipe.recv()
        server.send(True)


def main():
    ours, theirs = CONTEXT.Pipe()
    core = CONTEXT.Process(target=engine, args=(theirs,))
    core.start()
    workers = ours.recv()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            tokens = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["max_tokens"]
            ours.send(tokens)
            ours.recv()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"completion_tokens": tokens}).encode())

    def shut_down():
        core.terminate()
        for pid in [*workers, core.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    server = http.server.HTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    on_request_to_end(shut_down)
    print("Application startup complete", flush=True)
    core.join()


if __name__ == "__main__":
    main()
