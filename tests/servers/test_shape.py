"""A small server with vLLM's shape of processes. test_vllm.py tells the same stories of the real one."""

import signal

import pytest
import stories
from servers import start_shape

long = pytest.mark.long


def test_a_server_that_rests_serves_and_is_shut_down_is_left_alone(new_job):
    server = start_shape(new_job, "nccl", options=["--kill-after", "0"])
    stories.rests_and_serves(server)
    stories.is_shut_down(server)


@pytest.mark.parametrize("backend", ["nccl", pytest.param("gloo", marks=long)])
def test_ctrl_c_is_a_shutdown(new_job, backend):
    server = start_shape(new_job, backend, stall=5)
    server.keep_busy()
    stories.is_shut_down(server, by_terminal=True)


@pytest.mark.parametrize(
    ("backend", "worker"),
    [("nccl", 1), pytest.param("nccl", 0, marks=long), pytest.param("gloo", 0, marks=long)],
)
def test_a_worker_that_is_stopped_while_nobody_waits(new_job, backend, worker):
    server = start_shape(new_job, backend)
    stories.has_a_worker_stopped(server, worker)
    stories.is_ended_meanwhile(server, worker)


@long
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_a_stop_that_has_ended_is_no_fault(new_job, backend):
    server = start_shape(new_job, backend)
    server.keep_busy()
    for worker in (0, 1, 0):
        stories.has_a_worker_stopped(server, worker)
        stories.has_it_resumed(server, worker)
    stories.is_shut_down(server)


@pytest.mark.parametrize(
    ("backend", "worker", "number", "is_busy"),
    [
        ("nccl", 0, signal.SIGTERM, False),
        pytest.param("gloo", 1, signal.SIGKILL, True, marks=pytest.mark.slow),
        pytest.param("gloo", 0, signal.SIGTERM, True, marks=long),
        pytest.param("nccl", 0, signal.SIGKILL, True, marks=long),
        pytest.param("nccl", 1, signal.SIGKILL, False, marks=long),
    ],
)
def test_a_worker_that_is_killed(new_job, backend, worker, number, is_busy):
    server = start_shape(new_job, backend, stall=5)
    if is_busy:
        server.keep_busy()
    stories.has_a_worker_killed(server, worker, number)
