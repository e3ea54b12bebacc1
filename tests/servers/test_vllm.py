"""vLLM, from its makers' wheel, with two workers to an engine: on Gloo, and on NCCL."""

import signal

import pytest
import stories
from servers import start_vllm

pytestmark = [pytest.mark.long, pytest.mark.lengthy]
on_both = pytest.mark.parametrize("device", ["cpu", "cuda"])


@on_both
def test_a_server_that_rests_serves_and_is_shut_down_is_left_alone(new_job, device):
    server = start_vllm(new_job, device, stall=10, options=["--kill-after", "0"])
    stories.rests_and_serves(server)
    stories.is_shut_down(server)


@on_both
def test_stops_are_named_until_they_end_and_ctrl_c_is_a_shutdown(new_job, device):
    server = start_vllm(new_job, device)
    for is_busy in (False, True):
        if is_busy:
            server.keep_busy()
        for worker in (0, 1):
            stories.has_a_worker_stopped(server, worker)
            stories.has_it_resumed(server, worker)
    stories.is_shut_down(server, by_terminal=True)


def test_a_stopped_worker_is_still_named_after_the_shutdown(new_job):
    server = start_vllm(new_job, "cpu")
    stories.has_a_worker_stopped(server, 0)
    stories.is_ended_meanwhile(server, 0)


def test_a_stopped_worker_is_still_named_after_the_engines_timeout(new_job):
    server = start_vllm(new_job, "cpu", env={"VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "10"})
    stories.has_a_worker_stopped(server, 1)
    stories.gives_up_on_it(server, 1)


@pytest.mark.parametrize(
    ("device", "worker", "number", "is_busy"),
    [
        ("cpu", 1, signal.SIGKILL, False),
        ("cpu", 0, signal.SIGKILL, True),
        ("cpu", 1, signal.SIGTERM, False),
        ("cuda", 0, signal.SIGKILL, False),
        ("cuda", 1, signal.SIGKILL, True),
    ],
)
def test_a_worker_that_is_killed(new_job, device, worker, number, is_busy):
    server = start_vllm(new_job, device)
    if is_busy:
        server.keep_busy()
    stories.has_a_worker_killed(server, worker, number)


@pytest.mark.parametrize("experts", [False, True], ids=["independent", "sharing-experts"])
def test_two_data_parallel_engines(new_job, experts):
    server = start_vllm(new_job, "cpu", engines=2, experts=experts)
    if experts:  # they then make a Gloo group of their own
        server.count_engines_as_ranks()
    stories.rests_and_serves(server)
    stories.has_a_worker_stopped(server, 3)
    stories.has_it_resumed(server, 3)
    stories.has_a_worker_killed(server, 2)
