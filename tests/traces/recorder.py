"""Runs the jobs of the stored traces, and archives their folders. Start it through `record`."""

import io
import json
import os
import re
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, Job, ranktrace
from harness.pytorch import start_torch
from harness.stored import Stored, format_version

FOLDER = Path(__file__).with_name(f"v{format_version()}")


def c_job(name: str, *words: str, env: dict[str, str] | None = None) -> Callable[[Job], object]:
    return lambda job: job.start_ranks(3, job.build(name), *words, env=env)


def torch_job(case: str, ranks: int) -> Callable[[Job], object]:
    return lambda job: start_torch(
        job, ROOT / f"tests/cases/faults/{case}.py", ranks=ranks, launch="torchrun"
    )


JOBS = {
    "healthy": c_job("steps"),
    "absent": c_job("absent", "asleep"),
    "mismatch": c_job("mismatch", "count"),
    "deadlock": c_job("deadlock", "communicators"),
    "crash": c_job("death", "segv"),
    "rotated": c_job("long_run", "asleep", env={"RANKTRACE_MAX_MB": "0.25"}),
    "torch": torch_job("deadlock_both_receive", 2),
}
PACKS = {"absent.rtpack": [], "rotated.rtpack": ["--tail"], "mismatch.rtpack": ["--text"]}


def archive(folder: Path, path: Path) -> None:
    with tarfile.open(path, "w:gz") as tar:
        for file in sorted(folder.iterdir()):
            member = tarfile.TarInfo(file.name)
            member.size = len(data := file.read_bytes())
            tar.addfile(member, io.BytesIO(data))


def check_anonymous(path: Path) -> None:
    text = ranktrace("dump", "--json", path).stdout
    for private in os.environ["PRIVATE_PATHS"].splitlines():
        assert not re.search(f'{re.escape(private)}[/"]', text), f"{path} names {private}"


def record(name: str) -> int:
    stored = Stored(FOLDER / f"{name}.tar.gz")
    job = Job(Path("/opt/jobs", name), **({"nccl": None} if name == "torch" else {}), private=True)
    try:
        JOBS[name](job)
        if stored.expected["state"] == "ok":
            job.wait_end()
        else:
            job.wait_ready(stored.expected["ranks"])
            job.wait_output(rf"\[{stored.expected['code']}\]")
        job.wait_verdict(stored.check, elsewhere=True)
        job.kill()
    finally:
        job.close()
    archive(job.traces, stored.path)
    check_anonymous(stored.path)
    for pack, options in PACKS.items():
        if pack.startswith(f"{name}."):
            ranktrace("pack", *options, "-o", FOLDER / pack, stored.path)
    return len(ranktrace.dump(stored.path))


def main() -> None:
    for name in sys.argv[1:] or JOBS:
        records = record(name)
        path = FOLDER / "records.json"
        counts = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(counts | {name: records}, indent=2, sort_keys=True) + "\n")
        print(f"{name}: {records} records")


if __name__ == "__main__":
    main()
