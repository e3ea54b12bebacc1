"""Many `run`s in one folder, with no launcher."""

import signal
import time

import pytest
from launcher_jobs import JOBS, PLANTED_HANG, TRAIN_C, printed, traced
from nodes import Nodes

from harness import NCCLS


@pytest.mark.slow
def test_two_hundred_runs_on_four_nodes_print_one_verdict(new_job):
    nodes = Nodes(job := new_job(nccl=None, private=True, stall=600, env={"RANKTRACE_RING_MB": "0.25"}), 4)
    script = """for rank in $(seq $0 4 199); do RANK=$rank WORLD_SIZE=200 "$@" & runs="$runs $!"; done
                until [ -e end ]; do sleep 0.05; done; kill $runs; wait"""
    for host in range(4):
        command = [*traced(job.traces), job.build(JOBS / "idle.c", link=False)]
        nodes.submit(*nodes.on(host), "sh", "-c", script, host, *command)
    job.wait_ready(200)
    (job.folder / "end").touch()
    job.expect_ended("rank-killed", [], mention=["200 of 200 ranks", "No rank is at fault"])
    assert len(printed(job)) == job.output.count("No rank is at fault") == 1
    assert list(job.traces.glob(".reading")) == []


def start_pair(job, *words, options=()):
    for rank in range(2):
        variables = {"RANK": str(rank), "WORLD_SIZE": "2"}
        job.start(job.build(TRAIN_C), *words, env=variables, options=options)


def test_a_turn_that_a_killed_run_left_is_taken_over_and_a_hang_is_taken_back(new_job):
    job = new_job(nccl=NCCLS[0])
    job.traces.mkdir()
    (job.traces / ".reading").touch()
    (job.traces / ".checked").write_bytes(b"junk" * 99)
    start_pair(job, "asleep")
    job.wait_output(PLANTED_HANG)
    (job.folder / "go").touch()
    job.expect_healthy(2)
    assert job.output.split("AllReduce #4")[-1].count("the hang above is over") == 1


@pytest.mark.slow
def test_kill_after_spares_every_rank_of_a_job_that_moves_on(new_job):
    job = new_job(nccl=NCCLS[0], stall=3)
    start_pair(job, "asleep", "endless", options=["--kill-after", "15"])
    job.wait_output(PLANTED_HANG)
    time.sleep(2)  # for the sleeper's `run` to hear of it too
    (job.folder / "go").touch()
    time.sleep(18)
    assert [process.poll() for process in job.processes] == [None, None]
    assert job.output.split("AllReduce #4")[-1].count("the hang above is over") == 1
    for process in job.processes:
        process.send_signal(signal.SIGTERM)
    job.expect_ended("rank-killed", [], mention=["came from outside"])
