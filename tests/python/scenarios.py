"""Checks that run inside the interpreter under test: `python scenarios.py NAME`."""

from __future__ import annotations

import _thread
import asyncio
import ctypes
import gc
import mmap
import os
import platform
import random
import sys
import textwrap
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import Any

import probe
from probe import Frame, Place, capture, describe, python_stack, snapshots, with_gil, without_gil

checks = 0
# Collected, not raised: a finaliser or a thread would swallow the exception.
mismatches: list[object] = []


def check() -> int:
    """Compares the callers' frames with Python's view of them, with and without the GIL."""
    global checks
    checks += 1
    expected = python_stack(sys._getframe(1))
    for library in with_gil, without_gil:
        seen = [describe(frame) for frame in capture(library=library)[1:]]
        if seen != expected:
            mismatches.append((seen, expected))
    return 0


def nest(depth: int, then: Callable[[], Any]) -> Any:
    return nest(depth - 1, then) if depth else then()


def generate(file: str, name: str = "f", blank_lines: int = 0) -> Any:
    """A new function that calls its argument, on line 2 + blank_lines."""
    scope: dict[str, Any] = {}
    exec(compile(f"def {name}(then):\n" + "\n" * blank_lines + " return then()", file, "exec"), scope)
    return scope.pop(name)


def calls() -> None:
    class Thing:
        def __init__(self) -> None:
            check()

        @property
        def value(self) -> int:
            return check()

        def __getitem__(self, index: int) -> int:
            return check()

        def __del__(self) -> None:
            check()

    def body() -> None:
        thing = Thing()
        sorted(
            [thing.value, thing[0]],
            key=lambda _: check(),
        )
        try:
            raise ValueError([check() for _ in range(1)])
        except ValueError:
            nest(3, check)

    for _ in range(100):  # enough for the interpreter to specialise every call
        body()
    with ThreadPoolExecutor(1) as pool:  # a free-threaded build gives this thread its own bytecode
        pool.submit(lambda: [body() for _ in range(20)]).result()  # type: ignore[func-returns-value]
    nest(400, check)
    assert checks == 120 * 8 + 1


def generators() -> None:
    def inner() -> Iterator[int]:
        try:
            yield check()
            yield check()
        finally:
            check()

    def outer() -> Any:
        yield from inner()

    async def stream() -> AsyncIterator[int]:
        await asyncio.sleep(0)
        yield check()

    async def leaf() -> None:
        async for _ in stream():
            check()

    async def root() -> None:
        await asyncio.gather(leaf(), leaf())
        await leaf()

    for _ in range(30):
        assert sum(check() for _ in outer()) == 0
        closed, thrown = outer(), outer()
        next(closed), next(thrown)
        closed.close()
        try:
            thrown.throw(KeyError())
        except KeyError:
            asyncio.run(root())
    assert checks == 30 * 15


def incomplete_frames() -> None:
    """Before 3.12, making a cell or a generator can run finalisers above a frame that has not started."""

    class Cycle:
        def __init__(self) -> None:
            self.itself = self

        def __del__(self) -> None:
            check()

    def with_cells(a: int, b: int, c: int) -> Iterator[Any]:
        yield lambda: a + b + c

    kept = []
    for threshold in range(1, 40):
        gc.set_threshold(threshold)
        Cycle()
        for _ in range(20):
            kept.append(with_cells(1, 2, 3))
    gc.collect()
    assert checks == 39


def line_tables() -> None:
    """Every line of some real code, then steps too long for one entry of a table."""

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            check()
        return trace

    sys.settrace(trace)
    textwrap.fill("a few words, and-some-more " * 3, width=12, max_lines=5)
    sys.settrace(None)
    assert checks > 100

    wide = "[" + "check, " * 400 + "]"
    source = "".join(f"max({wide} and check()," + "\n" * gap + "check())\n" for gap in (1, 127, 129, 5000))
    exec(compile(source + "check()\n" * 300, "wide.py", "exec"), {"check": check})


def names() -> None:
    class Text(str):
        pass

    def place_of(file: str, name: str) -> Place | None:
        function = generate("placeholder")
        function.__code__ = function.__code__.replace(co_filename=file, co_name=name)
        return describe(function(capture)[0])

    for text in "", "plain", "café", "训练", "a𠮷b":
        assert place_of(f"/{text}.py", text) == (f"/{text}.py", text, 2)
    if sys.version_info < (3, 13):
        assert place_of(Text("sub.py"), Text("é训")) == ("sub.py", "é训", 2)
    assert place_of("bad\udcff.py", "nul\0") == ("bad?.py", "nul?", 2)
    for unit in "x", "é", "训", "𠮷":
        for length in 126, 127, 128, 507, 508, 509, 2000:
            file, name = "/" + unit * length + ".py", "f" + unit * length
            kept = file.encode()[-511:].decode(errors="ignore"), name.encode()[:127].decode(errors="ignore")
            assert place_of(file, name) == (*kept, 2)


def limits() -> None:
    assert with_gil.probe_version().decode() == platform.python_version().rstrip("+")
    assert without_gil.probe_capture_on_new_thread() == 0
    frames = (Frame * 4)()
    assert nest(9, lambda: without_gil.probe_capture(frames, 0)) == 0
    assert nest(9, lambda: without_gil.probe_capture(frames, 3)) == 3
    assert [bool(frame.code) for frame in frames] == [True, True, True, False]
    first, second = (bytes(nest(2, capture)[0]) for _ in range(2))
    assert first == second


def stale_frames() -> None:
    """Code that is freed, and whose address is taken by more of the same shape."""
    seen: dict[bytes, Place] = {}
    frames = []
    for i in range(600):
        place = (f"<generated>.{i % 200:03}", f"f{i % 3}", 2 + i % 2)
        function = generate(place[0], place[1], i % 2)
        frame = function(lambda: capture(2))[1]
        assert describe(frame) == place
        assert seen.setdefault(bytes(frame), place) == place
        frames.append((frame, place))
        del function
        if i % 10 == 0:
            gc.collect()
    gc.collect()
    assert len({frame.code for frame, _ in frames}) < 300, "addresses were not reused"
    assert [describe(frame) for frame, _ in frames] == [None] * 600


def bad_pointers() -> None:
    good = capture()[0]
    assert describe(good)
    assert not describe(Frame(good.code, good.instruction, good.stamp ^ 1))
    noise = mmap.mmap(-1, 4096)
    noise.write(random.Random(1).randbytes(4096))
    start = ctypes.addressof(ctypes.c_char.from_buffer(noise))
    for address in 0, 8, 2**47 - 8, 2**64 - 8, id("text"), good.code + 8, *range(start, start + 4096, 8):
        assert not describe(Frame(address, good.instruction, good.stamp))


@contextmanager
def parked(*depths: int) -> Iterator[dict[int, list[Place]]]:
    """Threads that wait on a lock, and Python's view of their stacks by kernel id."""
    lock = threading.Lock()
    lock.acquire()
    arrived = []

    def wait() -> Iterator[None]:
        yield arrived.append(1) or (lock.acquire() and lock.release())  # type: ignore[func-returns-value,misc]

    threads = [
        threading.Thread(target=nest, args=(depth, lambda: list(wait())), daemon=True) for depth in depths
    ]
    for thread in threads:
        thread.start()
    while len(arrived) < len(threads):
        time.sleep(0.001)
    current = sys._current_frames()
    yield {t.native_id or 0: python_stack(current[t.ident or 0])[:128] for t in threads}
    lock.release()
    for thread in threads:
        thread.join()


def all_threads() -> None:
    """The main thread holds the GIL for the whole of the second snapshot."""
    with parked(0, 5, 200) as expected:
        for library in without_gil, with_gil:
            (stacks,), own = snapshots(1, library), python_stack(sys._getframe())
            assert stacks.pop(threading.get_native_id())[1:] == own
            assert stacks == expected


def after_fork() -> None:
    child = os.fork()
    if not child:
        all_threads()
        check()
        os._exit(len(mismatches))
    assert os.waitpid(child, 0)[1] == 0


def without_process_vm_readv() -> None:
    assert with_gil.probe_refuse_process_vm_readv()
    descriptors = os.listdir("/proc/self/fd")
    nest(3, check)
    all_threads()
    bad_pointers()
    assert os.listdir("/proc/self/fd") == descriptors


@contextmanager
def repeating(action: Callable[[], object]) -> Iterator[int]:
    stop: list[bool] = []
    started = threading.Event()

    def repeat() -> None:
        started.set()
        while not stop:
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    started.wait()
    yield thread.native_id or 0
    stop.append(True)
    thread.join()


def busy_thread() -> None:
    """A thread that never waits is still found, and the frames that hold still are right."""

    def numbers() -> Iterator[int]:
        for i in range(50):
            yield nest(i % 4, int)

    with repeating(lambda: sum(numbers())) as tid:
        taken = [stacks for _ in range(50) for stacks in snapshots(10)]
    roots = [[name for _, name, _ in stacks.get(tid, [])[-4:]] for stacks in taken]
    assert sum(root != ["repeat", "run", "_bootstrap_inner", "_bootstrap"] for root in roots) <= 30
    assert len({stacks[tid][0] for stacks in taken if tid in stacks}) > 1


def churn() -> None:
    """Threads and code come and go; the threads that stay are exact in every snapshot."""

    def spawn() -> None:
        locks = [_thread.allocate_lock() for _ in range(8)]
        for lock in locks:
            lock.acquire()
            _thread.start_new_thread(nest, (5, lock.release))
        for lock in locks:
            lock.acquire()

    def compile_and_call() -> None:
        number = random.randrange(100)
        generate(f"<churn {number}>", f"f{number}", number)(lambda: time.sleep(0))

    generated = 0
    deadline = time.monotonic() + 20
    with repeating(spawn), parked(2, 9) as expected, repeating(spawn), repeating(compile_and_call):
        while generated < 200:
            assert time.monotonic() < deadline
            for stacks in snapshots(500):
                assert {tid: stacks.get(tid) for tid in expected} == expected
                for file, name, _ in (place for stack in stacks.values() for place in stack):
                    if file.startswith("<churn"):
                        generated += 1
                        assert name in ("<module>", f"f{file[7:-1]}")


def refusals() -> None:
    def reopen(**symbols: Any) -> tuple[int, str, str]:
        def find(name: bytes) -> int | None:
            symbol: Any = symbols.get(name.decode(), getattr(ctypes.pythonapi, name.decode(), None))
            if isinstance(symbol, (ctypes.Array, ctypes.c_ulong)):
                return ctypes.addressof(symbol)
            return ctypes.cast(symbol, ctypes.c_void_p).value

        status = with_gil.probe_open(probe.Finder(find))
        if status != probe.READY:
            assert (capture(), describe(frame), snapshots(1)) == ([], None, [{}])
        return status, with_gil.probe_version().decode(), (with_gil.probe_refusal() or b"").decode()

    frame = capture()[0]
    status, own, _ = reopen()
    assert status == probe.READY
    assert reopen(Py_Version=None) == (probe.READY, own, "")
    assert reopen(Py_Version=None, Py_GetVersion=None) == (probe.ABSENT, "", "")
    for number, version, reason in (
        (0x030812F0, "3.8.18", "this version is not known"),
        (0x036300F0, "3.99.0", "this version is not known"),
        (0x040B00C2, "4.11.0rc2", "this version is not known"),
        (0x030C00B1, "3.12.0b1", "alpha and beta releases have no fixed layout"),
    ):
        assert reopen(Py_Version=ctypes.c_ulong(number)) == (probe.UNKNOWN, version, reason)
        text = ctypes.create_string_buffer(f"{version} (main)".encode())
        get_version = ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda text=text: ctypes.addressof(text))
        assert reopen(Py_Version=None, Py_GetVersion=get_version) == (probe.UNKNOWN, version, reason)

    zeros = (ctypes.c_uint64 * 256)()
    assert reopen(_PyRuntime=None) == (probe.UNKNOWN, own, "it does not export _PyRuntime")
    assert reopen(PyCode_Type=None) == (probe.UNKNOWN, own, "it does not export the C API")
    assert reopen(PyCode_Type=zeros) == (probe.UNKNOWN, own, "its objects differ from a standard build's")
    newest = {"Py_Version": ctypes.c_ulong(0x030F00F0), "_PyRuntime": zeros}
    assert reopen(**newest)[2] == "its _Py_DebugOffsets is missing"
    zeros[:2] = [int.from_bytes(b"xdebugpy", "little"), 0x030F00F0]
    assert reopen(**newest)[2] == "its _Py_DebugOffsets differs from this version's"
    zeros[2] = 1
    assert reopen(**newest)[2] == "its _Py_DebugOffsets differs from this version's"


def finalisation() -> None:
    """Prints, once the interpreter is gone, what a daemon thread and the main thread see."""
    threading.Thread(target=nest, args=(20, without_gil.probe_capture_forever), daemon=True).start()
    while without_gil.probe_daemon_frames() < 20:
        time.sleep(0.001)
    with_gil.probe_print_at_exit()


def cost() -> None:
    """Prints the nanoseconds that a capture of 30 frames takes."""
    depth = 30 - len(capture()) - 2
    print(nest(depth, lambda: without_gil.probe_capture_nanoseconds(200000)))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    assert not mismatches, mismatches[0]
