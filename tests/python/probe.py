"""The frame reader as seen from the interpreter under test, which may be as old as 3.9."""

from __future__ import annotations

import ctypes
import os
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint32, c_void_p
from types import FrameType

ABSENT, UNKNOWN, READY = range(3)
Place = tuple[str, str, int]
Finder = ctypes.CFUNCTYPE(c_void_p, c_char_p)


class Frame(ctypes.Structure):
    _fields_ = [("code", c_size_t), ("instruction", c_uint32), ("stamp", c_uint32)]


class RawPlace(ctypes.Structure):
    _fields_ = [("file", c_char * 512), ("function", c_char * 128), ("line", c_int)]


def load(kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    library = kind(os.environ["PROBE_LIBRARY"])
    for name in "version", "refusal", "layout", "snapshots":
        getattr(library, f"probe_{name}").restype = c_char_p
    for name in "describe", "refuse_process_vm_readv", "watch_uncaught":
        getattr(library, f"probe_{name}").restype = c_bool
    library.probe_capture.argtypes = [c_void_p, c_size_t]
    library.probe_capture_nanoseconds.restype = c_double
    return library


without_gil = load(ctypes.CDLL)
with_gil = load(ctypes.PyDLL)
assert with_gil.probe_open(None) == READY, with_gil.probe_refusal()


def capture(capacity: int = 512, library: ctypes.CDLL = without_gil) -> list[Frame]:
    """The caller's frames."""
    frames = (Frame * (capacity + 1))()
    count = library.probe_capture(frames, capacity + 1)
    return list(frames[1:count])


def describe(frame: Frame) -> Place | None:
    place = RawPlace()
    if not without_gil.probe_describe(ctypes.byref(frame), ctypes.byref(place)):
        return None
    return place.file.decode(), place.function.decode(), place.line


def python_stack(frame: FrameType | None) -> list[Place]:
    """What Python itself says, innermost first."""
    stack = []
    while frame:
        stack.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0))
        frame = frame.f_back
    return stack


def parse_places(fields: list[str]) -> list[Place]:
    return [(fields[i], fields[i + 1], int(fields[i + 2])) for i in range(0, len(fields), 3)]


def snapshots(rounds: int, library: ctypes.CDLL = without_gil) -> list[dict[int, list[Place]]]:
    """Stacks by kernel thread id. A frame that could not be described has an empty file and function."""
    taken: list[dict[int, list[Place]]] = [{} for _ in range(rounds)]
    for line in library.probe_snapshots(rounds).decode().splitlines():
        index, tid, *fields = line.split("\t")
        assert int(tid) not in taken[int(index)], "a thread was visited twice"
        taken[int(index)][int(tid)] = parse_places(fields)
    return taken
