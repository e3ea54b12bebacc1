"""Reading NCCL's log for its transports must not change what the job prints."""

import re
import shutil

import pytest

from harness import LIBRARY, NCCLS

SETTINGS = {
    "unset": {},
    "version": {"NCCL_DEBUG": "VERSION"},
    "warn": {"NCCL_DEBUG": "WARN"},
    "unset-with-file": {"NCCL_DEBUG_FILE": "log.RANK"},
    "warn-to-file": {"NCCL_DEBUG": "warn", "NCCL_DEBUG_FILE": "log.RANK", "NCCL_DEBUG_SUBSYS": "COLL"},
}


def printed(job, settings, traced):
    """What each of two ranks prints or logs, without times, pids and addresses."""
    program, name = job.build("hosts"), "traced" if traced else "plain"
    preload = {"LD_PRELOAD": str(LIBRARY), "RANKTRACE_DIR": str(job.traces)} if traced else {}
    processes = []
    for rank in "01":
        env = {key: value.replace("RANK", rank) for key, value in settings.items()}
        env |= {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", **preload}
        output = job.folder / f"log.{rank}.{name}"
        processes.append(job.spawn([program, "misuse"], env, output, output))
    assert [process.wait() for process in processes] == [0, 0]
    texts = {}
    for file in sorted(job.folder.glob("log.*")):
        texts[file.name.replace(name, "output")] = re.sub(r"\[[-\d :]{19}\]|:\d+:\d+ ", "", file.read_text())
        file.unlink()
    (job.folder / "world").unlink()
    return texts


@pytest.mark.parametrize(
    "nccl", [NCCLS[0], *(pytest.param(each, marks=pytest.mark.slow) for each in NCCLS[1:])]
)
def test_the_output_is_unchanged_at_each_level(new_job, nccl):
    job = new_job(nccl=nccl)
    for name, settings in SETTINGS.items():
        plain = printed(job, settings, traced=False)
        assert printed(job, settings, traced=True) == plain, name
        everything = "".join(plain.values())
        assert ("NCCL WARN" in everything) == name.startswith("warn")
        assert ("NCCL version" in everything) == (not name.startswith("unset"))


@pytest.mark.parametrize(
    ("flags", "level", "is_noted"),
    [
        (["-DRELEASE=22809"], "INFO", False),
        (["-DRELEASE=22809", "-DIS_RCCL"], "unset", False),
        (["-DRELEASE=29900"], "unset", True),
    ],
    ids=["known", "rccl", "future"],
)
def test_only_a_known_nccl_is_told_to_log(new_job, flags, level, is_noted):
    job = new_job(nccl=None)
    library = job.folder / "libnccl.so.2"
    shutil.copy(job.build("other_nccl", ["-shared", "-fPIC", "-DLIBRARY", *flags], link=False), library)
    job.start(job.build("other_nccl", [str(library)], link=False), tracer="preload")
    assert (job.wait_end(), job.output) == ([0], f"NCCL_DEBUG is {level}\n")
    assert ("this release is newer than ranktrace" in job.diagnose().text) == is_noted
