"""What the simulator cannot run: real kernels, and the libraries that launch them."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.pytorch import start_torch, torch_python

pytestmark = pytest.mark.gpu

JOBS = Path(__file__).with_name("jobs")
MARKERS = {"RANKTRACE_MARKERS": "1"}
CHAINS = ["full_queue", "first_launch", "empty_cache"]
ERRORS = {"assertion": "assertion failed", "illegal_address": "illegal", "out_of_memory": "out of GPU memory"}


@pytest.fixture
def gpu_job(new_job):
    return lambda **options: new_job(nccl=None, private=True, real_gpus=True, **{"stall": 5, **options})


def start_kernels(job, *words, launch="fork"):
    start_torch(job, JOBS / "kernels.py", *words, ranks=3, launch=launch)
    job.wait_ready(3)
    return job


@pytest.mark.parametrize("name", ["convolutions", "sharded", "compiled", "graphs", "profiled", "objects"])
def test_results_are_the_same_traced_and_with_markers(gpu_job, name):
    plain, *traced = jobs = [gpu_job(stall=120, env=env) for env in ({}, {}, MARKERS)]
    for job in jobs:
        start_torch(
            job, JOBS / "workloads.py", name, ranks=2, launch="each", untraced=[0, 1] * (job is plain)
        )
    assert plain.wait_end() == [0, 0], plain.output
    for job in traced:
        assert all(row["operations"] for row in job.expect_healthy(2).ranks.values())
    results = [sorted(re.findall(r"result of rank \d: \w+", job.output)) for job in jobs]
    assert len(results[0]) == 2 and results == [results[0]] * 3


@pytest.mark.parametrize("name", ERRORS)
def test_a_failed_kernel_or_allocation(gpu_job, name):
    job = start_kernels(gpu_job(), name, launch="torchrun")
    job.expect_ended("cuda-error", [1], state="failed", mention=[ERRORS[name]])


@pytest.mark.parametrize("name", ["assertion", "crash", "exit"])
def test_survivors_that_lose_their_links_are_no_cause(gpu_job, name):
    """No launcher ends them, so they meet a remote error, redial the dead rank, and abort."""
    job = gpu_job(env={"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "2000"})
    code = {"assertion": "cuda-error", "crash": "crash", "exit": "rank-exited"}[name]
    start_kernels(job, name).expect_ended(code, [1], state="failed")


@pytest.mark.parametrize("name", CHAINS)
def test_a_host_that_is_blocked_behind_its_gpu_is_not_blamed(gpu_job, name):
    start_kernels(gpu_job(), name).expect_hang("rank-absent", [2], waiting={"AllReduce": [0, 1]})


def test_an_endless_kernel_blames_nobody(gpu_job):
    start_kernels(gpu_job(), "endless").expect_hang("transport-stall", [], mention=["RANKTRACE_MARKERS=1"])


def test_an_endless_kernel_is_found_by_the_markers(gpu_job):
    start_kernels(gpu_job(env=MARKERS), "endless").expect_hang("gpu-stall", [1])


def test_a_skipped_replay(gpu_job):
    start_kernels(gpu_job(), "skipped_replay").expect_hang("rank-absent", [2], waiting={"AllReduce": [0, 1]})


@pytest.mark.parametrize("name", [*ERRORS, *CHAINS, "endless", "skipped_replay"])
def test_a_healthy_twin(gpu_job, name):
    start_kernels(gpu_job(), name, "healthy").expect_healthy(3)


@pytest.mark.parametrize("words", [[], ["healthy"]], ids=["absent", "healthy"])
def test_jax(gpu_job, words):
    job = gpu_job()
    if subprocess.run([torch_python(), "-c", "import jax"], capture_output=True, timeout=120).returncode:
        pytest.skip("JAX is not installed beside PyTorch")
    job.start_ranks(2, torch_python(), JOBS / "with_jax.py", *words)
    job.wait_ready(2)
    if words:
        job.expect_healthy(2)
    else:
        job.expect_hang("rank-absent", [1], waiting={"AllReduce": [0]})
