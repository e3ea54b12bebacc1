"""What the library records of hosts, transports, markers, graphs and the driver's entry points."""

import os
import re
from collections import defaultdict

import pytest

from harness import NCCLS, wait_until

P2P, SHM, SOCKET = 1, 2, 3
CAPTURED, REPLAYED = 2, 4
MARKERS = {"RANKTRACE_MARKERS": "1"}
ON_BOTH = pytest.mark.parametrize(
    "real_gpus", [False, pytest.param(True, marks=pytest.mark.gpu)], ids=["sim", "gpu"]
)


def by_rank(job):
    """Each rank's records, in order."""
    processes = defaultdict(list)
    for record in job.dump():
        processes[record["process"]].append(record)
    ranks = {}
    for records in processes.values():
        for variable in fields(records, "variable"):
            if variable.get("name") == "RANK":
                ranks[int(variable["value"])] = records
    return ranks


def fields(records, kind):
    return [record["fields"] for record in records if record["kind"] == kind]


def run_to_end(job, size, name, *words, env=None):
    job.start_ranks(size, job.build(name), *words, env=env, tracer="preload")
    with job.explained():
        assert job.wait_end() == [0] * size
    return by_rank(job)


def routes(records):
    return {
        (route["comm"], route["rank"], route["peer"], route["transport"])
        for route in fields(records, "transport")
    }


def test_host_facts_are_in_every_trace(new_job):
    job = new_job(shm="96m", env={"SIMGPU_DRIVER": "545.23.08", "SIMGPU_NAME": "RTX 3090"})
    for rank, records in run_to_end(job, 2, "hosts").items():
        facts = {fact["name"]: fact["value"] or fact["error"] for fact in fields(records, "host-fact")}
        assert facts["driver.version"] == "545.23.08"
        assert facts[f"gpu.0000:A{rank}:00.0.model"] == "RTX 3090"
        assert facts["kernel.release"] == os.uname().release
        assert facts["shm.size"] == str(96 << 20)
        assert facts["net.lo.addresses"].startswith("127.0.0.1")
        assert "libcudart" in facts["cuda.runtime.path"]


@pytest.mark.parametrize("nccl", NCCLS)
def test_the_transport_is_seen_with_nccl_debug_unset(new_job, nccl):
    ranks = run_to_end(new_job(nccl=nccl, env={"SIMGPU_P2P": "on"}), 2, "hosts", "second")
    assert routes(ranks[0]) == {(1, 0, 1, P2P), (2, 1, 0, P2P)}
    assert routes(ranks[1]) == {(1, 1, 0, P2P), (2, 0, 1, P2P)}


@pytest.mark.parametrize("level", ["WARN", "INFO"])
def test_the_transport_is_seen_at_the_users_own_level(new_job, level):
    job = new_job(env={"NCCL_DEBUG": level})
    assert routes(run_to_end(job, 2, "hosts")[0]) == {(1, 0, 1, SHM)}
    assert ("via SHM" in job.output) == (level == "INFO")


def test_each_pair_has_its_own_transport(new_job):
    job = new_job()
    for rank, host in enumerate("aab"):
        job.start_ranks(
            3,
            job.build("hosts"),
            "hosts",
            "first",
            "grouped",
            only=[rank],
            env={"NCCL_HOSTID": host},
            tracer="preload",
        )
    assert job.wait_end() == [0, 0, 0]
    ranks = by_rank(job)
    assert routes(ranks[0]) == {(1, 0, 1, SHM), (1, 0, 2, SOCKET)}
    assert routes(ranks[2]) == {(1, 2, 0, SOCKET), (1, 2, 1, SOCKET)}


def test_the_families_can_be_turned_off(new_job):
    records = run_to_end(new_job(env={"RANKTRACE_DISABLE": "host,transports"}), 2, "hosts")[0]
    assert fields(records, "ncclAllReduce")
    assert fields(records, "transport") == fields(records, "host-fact") == fields(records, "gpu-marker") == []


def last_counters(records):
    return [
        (marker["enqueued"], marker["reached"], marker["done"])
        for marker in fields(records, "gpu-marker")[-1:]
    ]


@ON_BOTH
@pytest.mark.parametrize("words", [[], ["grouped", "ahead"]], ids=["single", "grouped"])
def test_markers_count_each_launch(new_job, real_gpus, words):
    for records in run_to_end(new_job(env=MARKERS, real_gpus=real_gpus), 2, "hosts", *words).values():
        assert fields(records, "gpu-markers-stopped") == []
        assert last_counters(records) == [(7, 7, 7)]


@ON_BOTH
def test_markers_tell_reached_from_not_reached_and_outlive_a_kill(new_job, real_gpus):
    job = new_job(env=MARKERS, real_gpus=real_gpus)
    job.start_ranks(2, job.build("hosts"), "kernel", "ahead", tracer="preload")
    job.wait_ready(2)

    def counters():
        return {rank: last_counters(records) for rank, records in by_rank(job).items()}

    expected = {0: [(7, 4, 3)], 1: [(7, 3, 3)]}
    wait_until(lambda: counters() == expected, "the markers")
    job.kill()
    assert counters() == expected
    assert fields(by_rank(job)[1], "gpu-marker")[-1]["seq"] == 4


def numbers(records, kind, flags):
    return [op["seq"] for op in fields(records, kind) if op["flags"] == flags]


@ON_BOTH
def test_a_replay_is_recorded_as_what_was_captured(new_job, real_gpus):
    records = run_to_end(new_job(real_gpus=real_gpus), 2, "graphs")[0]
    for kind in ("ncclAllReduce", "ncclSend", "ncclRecv"):
        assert numbers(records, kind, CAPTURED) == [0, 0]
        assert numbers(records, kind, REPLAYED) == [2, 3, 4]
    kinds = [record["kind"] for record in records if record["kind"].startswith(("nccl", "cudaGraph"))]
    launch = ["cudaGraphLaunch", "ncclAllReduce", "ncclGroupStart", "ncclSend", "ncclRecv", "ncclGroupEnd"]
    assert kinds[kinds.index("cudaGraphLaunch") :][:18] == 3 * launch
    assert fields(records, "communicator-graphs")[-1]["graphs"] == 0


def test_an_updated_graph_replays_its_new_operations(new_job):
    records = run_to_end(new_job(), 2, "graphs", "update")[0]
    assert [op["count"] for op in fields(records, "ncclAllReduce") if op["flags"] == REPLAYED] == [512] * 3


def test_branches_of_a_graph_are_one_group(new_job):
    records = run_to_end(new_job(), 2, "graphs", "branches")[0]
    kinds = [record["kind"] for record in records if record["kind"].startswith(("nccl", "cudaGraph"))]
    group = ["ncclGroupStart", "ncclAllReduce", "ncclSend", "ncclRecv", "ncclAllReduce", "ncclGroupEnd"]
    assert kinds[kinds.index("cudaGraphLaunch") + 1 :][:6] == group


@ON_BOTH
def test_tracing_and_markers_change_neither_a_graph_nor_its_results(new_job, real_gpus):
    outputs = []
    for tracer in (None, "preload"):
        job = new_job(env=MARKERS, real_gpus=real_gpus)
        job.start_ranks(2, job.build("graphs"), tracer=tracer)
        assert job.wait_end() == [0, 0]
        outputs.append(sorted(job.output.splitlines()))
    assert outputs[0] == outputs[1]
    assert "rank 0: sum 8" in outputs[1]
    assert len(re.findall(r"[1-9]\d* nodes", job.output)) == 4
    assert last_counters(by_rank(job)[0]) == [(5, 5, 5)]


@ON_BOTH
@pytest.mark.parametrize("words, null_stream", [([], 1), (["per-thread"], 2)], ids=["legacy", "per-thread"])
def test_calls_through_the_drivers_entry_points_are_seen(new_job, real_gpus, words, null_stream):
    job = new_job(real_gpus=real_gpus)
    records, gpu = run_to_end(job, 2, "static_runtime", "healthy", *words)[1], job.gpu_of(1)
    stream = fields(records, "ncclAllReduce")[0]["stream"]
    waits = [(wait["handle"], wait["device"]) for wait in fields(records, "cudaStreamSynchronize")]
    assert waits == [(stream, gpu), (null_stream, gpu), (stream, gpu)]
    assert len(fields(records, "cudaDeviceSynchronize")) == 1
    assert numbers(records, "ncclAllReduce", REPLAYED) == [2, 3]


@pytest.mark.parametrize(
    "words, disabled", [(["future"], "none"), ([], "driver")], ids=["future", "disabled"]
)
def test_the_drivers_entry_points_can_pass_untouched(new_job, words, disabled):
    records = run_to_end(
        new_job(env={"RANKTRACE_DISABLE": disabled}), 2, "static_runtime", "healthy", *words
    )[0]
    assert fields(records, "ncclAllReduce")
    assert fields(records, "cudaStreamSynchronize") == fields(records, "cudaGraphLaunch") == []


@pytest.mark.parametrize("word", ["nonblocking", "split"])
def test_markers_never_run_ahead_of_the_work(new_job, word):
    """Rank 3 skips an all-reduce, so no other rank's last launch may count as done."""
    job = new_job(env=MARKERS)
    job.start_ranks(4, job.build("communicators"), word, tracer="preload")
    job.wait_ready(4)
    job.expect_hang("rank-absent", [3])
    (enqueued, reached, done), *_ = last_counters(by_rank(job)[1])
    assert (reached, done) == (enqueued, enqueued - 1)


def test_markers_follow_each_gpu_of_one_thread(new_job):
    job = new_job(env=MARKERS)
    assert job.start(job.build("one_process"), "grouped", "healthy", tracer="preload").wait() == 0
    last = {marker["comm"]: marker for marker in fields(job.dump(), "gpu-marker")}
    assert len(last) == 3
    assert all(marker["enqueued"] == marker["done"] > 0 for marker in last.values())
