"""What a full table drops is counted and shown, and convicts nobody."""

import sys

import pytest

from harness import ranktrace
from harness.mock_jobs import mock, with_mock
from harness.pytorch import start_torch

NOBODY = -1


def start(new_job, size, *words, **options):
    job = new_job(nccl=None, **options)
    job.start_ranks(size, with_mock("tables.c"), *words, tracer="preload")
    return job


def start_crowded(new_job, crowded, sleeper):
    """The mock keeps no rank waiting, so until all are ready, any may be far behind."""
    job = start(new_job, 3, "communicators", crowded, sleeper)
    job.wait_for(lambda: job.output.count("ready") == 3, "the last communicator")
    return job


def dropped(verdict):
    return {row["kind"] or row["table"]: row["dropped"] for row in verdict.coverage["overflows"]}


def test_waits_past_the_last_communicator_blame_no_waiter(new_job):
    job = start_crowded(new_job, 0b111, 1)
    mention = [
        "ranks 0,2 wait for something that a full table has dropped",
        "rank 1 waits for no other rank",
        "unseen: communicators: 3 dropped in ranks 0-2, past the limit of 8192",
    ]
    verdict = job.expect_hang("long-wait", [], mention=mention)
    assert verdict.errors[0]["certainty"] == "possible"
    assert verdict.coverage["overflows"][:2] == [
        {"table": "communicators", "kind": None, "limit": 8192, "dropped": 3, "ranks": [0, 1, 2]},
        {"table": "communicator-calls", "kind": None, "limit": 8192, "dropped": 5, "ranks": [0, 1, 2]},
    ]


def test_a_rank_with_a_full_table_is_not_blamed_for_another(new_job):
    verdict = start_crowded(new_job, 0b001, 2).expect_hang("rank-absent", [2])
    assert verdict.errors[0]["certainty"] == "likely"


def test_a_rank_with_a_full_table_may_have_come(new_job):
    verdict = start_crowded(new_job, 0b001, 0).expect_hang("rank-absent", [0], never=["skipped"])
    assert verdict.errors[0]["certainty"] == "possible"


@pytest.mark.parametrize("crowded", [0b001, 0b111])
def test_a_full_table_is_no_fault(new_job, crowded):
    job = start_crowded(new_job, crowded, NOBODY)
    assert job.wait_end() == [0, 0, 0]
    verdict = job.diagnose()
    assert (verdict.state, verdict.findings) == ("ok", [])
    verdict.check_text([f"unseen: communicators: {crowded.bit_count()} dropped"], never=["no records lost"])


def test_ended_communicators_give_their_places_back(new_job):
    job = start(new_job, 1, "ended_communicators")
    counts = dropped(job.expect_healthy(1))
    assert counts.keys() == {"ended-communicators"}
    assert 2 * 8192 - 256 <= counts["ended-communicators"] < 2 * 8192
    assert not dropped(job.diagnose("--full-history", job.traces))


@pytest.mark.parametrize(
    ("scenario", "tables", "shown"),
    [
        ("fixed_ids", {"fixed-ids"}, "keys of communicators: 4 dropped"),
        ("threads", {"threads", "signal-stacks", "open-calls"}, r"samples of threads: \d+ dropped in rank 0"),
        ("children", {"children"}, r"samples of children: \d+ dropped in rank 0"),
        ("connects", {"connects"}, "results of connect: 1 dropped"),
        ("open_sockets", {"tcp-sockets"}, None),
        ("variables", {"variables", "texts"}, r"readings of variables: \d+ dropped in rank 0"),
    ],
)
def test_a_full_table_is_shown(new_job, scenario, tables, shown):
    job = start(new_job, 1, scenario, stall=0.2)
    assert job.wait_end() == [0]
    verdict = job.diagnose()
    assert dropped(verdict).keys() == tables
    verdict.check_text([f"unseen: {shown}"] if shown else [])


MANY_LINES_AND_LIBRARIES = """
import ctypes, shutil, sys, time

for copy in range(5):
    ctypes.CDLL(shutil.copy(sys.argv[1], f"./copy{copy}.so")).ncclAllReduce
nccl, comm = ctypes.CDLL("./copy0.so"), ctypes.c_void_p()
nccl.ncclCommSplit(None, 0, 0, ctypes.byref(comm), None)

def reduce(depth=0):
    return reduce(depth - 1) if depth else nccl.ncclAllReduce(None, None, 1, 0, 0, comm, None)

reduce(200)
for batch in range(40):
    exec(compile("reduce();" * 1000, f"batch{batch}", "exec"))
    time.sleep(0.01)
"""


@pytest.mark.long
def test_stacks_and_libraries_without_room_are_counted(new_job):
    job = new_job(nccl=None)
    job.start(sys.executable, "-c", MANY_LINES_AND_LIBRARIES, mock(), tracer="preload")
    assert job.wait_end() == [0]
    verdict = job.diagnose()
    counts = dropped(verdict)
    assert (counts["library-copies"], counts["stack-depth"]) == (1, 1)
    assert counts["sites"] >= 40000 - 32768
    verdict.check_text(["past the limit of 4 copies of a library"])


def test_the_first_and_the_latest_facts_are_kept(new_job):
    job = start(new_job, 1, "sockets", 200)
    verdict = job.expect_healthy(1)
    counts = dropped(verdict)
    assert (counts["links"], counts["disconnects"], counts["listen"]) == (200 - 128, 200 - 16, 96)
    verdict.check_text(never=["past the limit"])
    tail = job.folder / "tail.rtpack"
    tail.write_bytes(ranktrace("pack", "--tail", job.traces).data)
    ports = {record["fields"]["port"] - 20000 for record in ranktrace.dump("--call", "listen", tail)}
    assert ports == {*range(32), *range(128, 200)}


def test_dropped_history_is_shown_beside_an_error(new_job):
    job = start(new_job, 1, "sockets", 20, "abort")
    job.expect_ended("crash", [0], mention=["unseen: earlier disconnects: 4 dropped in rank 0"])


A_TAG_FOR_EACH_STEP = """
import sys, time, torch
from job import *

dist.init_process_group("gloo")
value, transfer = torch.zeros(1), dist.recv if rank else dist.send
for tag in range(1, int(sys.argv[1]) + 1):
    transfer(value, 1 - rank, tag=tag)
ready()
if rank == 0:
    time.sleep(3600)
for tag in range(1 << 20, 1 << 21):
    transfer(value, 1 - rank, tag=tag)
"""


@pytest.mark.long
@pytest.mark.parametrize("tags", [10000, 40000])
def test_a_receive_without_a_number_still_leads_to_its_peer(new_job, tags):
    job = new_job(nccl=None, private=True, env={"GLOO_SOCKET_IFNAME": "lo"})
    start_torch(job, A_TAG_FOR_EACH_STEP, tags, ranks=2)
    job.wait_ready(2)
    verdict = job.expect_hang("rank-absent", [0], waiting={"Recv": [1]})
    assert ("pairs" in dropped(verdict)) == (tags > 32768)
    assert verdict.errors[0]["certainty"] == ("likely" if tags > 32768 else "certain")
