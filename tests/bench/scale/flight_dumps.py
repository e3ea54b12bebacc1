"""large_job - RANKS STEPS FAULT CULPRIT | flight_dumps.py DIR: the same job as Flight Recorder dumps.

The entries have the keys that PyTorch 2.10 writes. As there, equal frames and strings are pickled once."""

import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

RECORDER_ENTRIES = 2000
FIRST_NS = 1_700_000_000 * 10**9
MODULE = "/opt/conda/envs/train/lib/python3.11/site-packages/torch/nn/modules/module.py"
OUTER_FRAMES = [{"name": "_call_impl", "filename": MODULE, "line": 1700 + 11 * i} for i in range(10)]


@cache
def innermost_frame(line: str) -> dict[str, Any]:
    return {"name": "step", "filename": "/home/user/model/train.py", "line": 80 + int(line)}


class Dump:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.groups: dict[str, tuple[str, range]] = {}
        self.counts: dict[str, int] = {}
        self.entries: list[dict[str, Any]] = []

    def add_group(self, name: str, purpose: str, first: str, stride: str, size: str) -> None:
        self.groups[name] = (purpose, range(int(first), int(first) + int(stride) * int(size), int(stride)))

    def add_call(self, group: str, operation: str, count: str, line: str, finished: str) -> None:
        purpose, ranks = self.groups[group]
        seq = self.counts[group] = self.counts.get(group, 0) + 1
        own, is_p2p, is_done = ranks.index(self.rank), operation != "AllReduce", finished == "1"
        peer = 1 - own
        name = {"Send": f"send {own}->{peer}", "Recv": f"recv {own}<-{peer}"}.get(operation, "all_reduce")
        created_ns = FIRST_NS + len(self.entries) * 5_000_000
        self.entries.append(
            {
                "record_id": len(self.entries),
                "pg_id": list(self.groups).index(group),
                "process_group": (sys.intern(group), purpose),
                "collective_seq_id": 0 if is_p2p else seq,
                "p2p_seq_id": seq if is_p2p else 0,
                "op_id": seq,
                "profiling_name": sys.intern(f"nccl:{name}"),
                "time_created_ns": created_ns,
                "input_sizes": [[int(count)]],
                "input_dtypes": ["BFloat16"],
                "output_sizes": [[int(count)]],
                "output_dtypes": ["BFloat16"],
                "state": "completed" if is_done else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": created_ns + 50_000_000 if is_done else None,
                "retired": is_done,
                "timeout_ms": 600_000,
                "is_p2p": is_p2p,
                "thread_id": "139718756075328",
                "thread_name": "python",
                "frames": [innermost_frame(line), *OUTER_FRAMES],
            }
        )

    def status_of(self, group: str) -> dict[str, int]:
        done = sum(entry["retired"] for entry in self.entries if entry["process_group"][0] == group)
        return {
            "last_enqueued_collective": self.counts.get(group, -1),
            "last_started_collective": -1,
            "last_completed_collective": done or -1,
        }

    def save(self, folder: Path) -> None:
        dump = {
            "version": "2.10",
            "comm_lib_version": "2.27.5",
            "pg_config": {
                name: {"name": name, "desc": purpose, "ranks": str(list(ranks))}
                for name, (purpose, ranks) in self.groups.items()
            },
            "pg_status": {str(index): self.status_of(name) for index, name in enumerate(self.groups)},
            "entries": self.entries[-RECORDER_ENTRIES:],
        }
        (folder / f"rank_{self.rank}").write_bytes(pickle.dumps(dump, protocol=2))


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    dump = Dump(int(sys.stdin.readline().split()[1]))
    for line in sys.stdin:
        word, *rest = line.split()
        if word == "rank":
            dump.save(folder)
            dump = Dump(int(rest[0]))
        elif word == "group":
            dump.add_group(*rest)
        else:
            dump.add_call(*rest)
    dump.save(folder)


if __name__ == "__main__":
    main()
