"""Failures of real PyTorch jobs."""

import pytest

from harness.cluster import Cluster
from harness.pytorch import DEFAULT_TORCH, start_torch, torch_python

pytestmark = pytest.mark.slow

MALFORMED = "127.0.0.1localhost.localdomainlocalhost"
ONE_RANK = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
GLOO = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(kept := torch.ones(4))  # freeing it on a worker thread can deadlock the teardown
dist.destroy_process_group()
"""
# What older releases do in init_process_group: they insist on the host's name.
GLOO_BY_HOST_NAME = """
import socket, torch.distributed as dist
dist.ProcessGroupGloo.create_device(hostname=socket.gethostname())
"""
DATA_PARALLEL = """
import torch
model = torch.nn.DataParallel(torch.nn.Linear(100, 10)).cuda()
model(torch.randn(64, 100).cuda())
"""
LOADER = """
import torch
batches = torch.utils.data.DataLoader(torch.ones(2, 1_000_000), num_workers=1)
torch.distributed.init_process_group("gloo")
list(batches)
"""
FAILS_ONCE = """
import os, torch, torch.distributed as dist
attempt, rank = os.environ["TORCHELASTIC_RESTART_COUNT"], int(os.environ["RANK"])
dist.init_process_group("gloo", f"file://{os.getcwd()}/store{attempt}", rank=rank, world_size=2)
for step in range(3):
    if step == 1 and attempt == "0" and dist.get_rank() == 1:
        raise ValueError("a bad batch")
    dist.all_reduce(kept := torch.ones(4))
dist.destroy_process_group()
"""


@pytest.fixture
def job(new_job):
    return new_job(nccl=None, private=True, stall=600)


def on_malformed_host(job, script, *variables):
    """Runs one rank on a host whose name does not resolve."""
    assert job.run("python3", "-c", f"import socket; socket.sethostname('{MALFORMED}')").returncode == 0
    (job.folder / "train.py").write_text(script)
    command = [torch_python("2.3.0-cpu"), "train.py"]
    job.start("env", "-u", "GLOO_SOCKET_IFNAME", *variables, *command, env=ONE_RANK)


def test_the_launcher_itself_crashes(job):
    (job.folder / "main.py").write_text("print('hello')\n")
    torchrun = torch_python("2.3.0-cpu").with_name("torchrun")
    job.start(torchrun, "--standalone", "--nnodes=1", "--nproc-per-node=1", "main.py")
    native = r"(?s)PyBytes_FromStringAndSize.*libtorch_python\.so"
    mention = ["the launcher", "SIGSEGV", r"0x10\b", "no worker had started", native, "_call_store"]
    job.expect_ended("crash", [], state="failed", mention=mention)
    assert "Fatal Python error: Segmentation fault" in job.output


def test_gloo_insists_on_a_host_name_that_does_not_resolve(job):
    on_malformed_host(job, GLOO_BY_HOST_NAME)
    mention = [f"own name, '{MALFORMED}'", "export GLOO_SOCKET_IFNAME=lo", r"train\.py:3"]
    job.expect_ended("name-resolution", [0], state="failed", mention=mention)


def test_gloo_is_told_to_use_an_interface_that_does_not_exist(job):
    on_malformed_host(job, GLOO, "GLOO_SOCKET_IFNAME=eth0")
    mention = ["'eth0', which does not exist", "export GLOO_SOCKET_IFNAME=lo"]
    job.expect_ended("bad-interface", [0], state="failed", mention=mention)
    assert "Unable to find address for: eth0" in job.output


def test_the_fallback_to_loopback_is_a_note_on_one_host(job):
    on_malformed_host(job, GLOO)
    (note,) = job.expect_healthy(1).findings
    assert (note["code"], note["severity"]) == ("name-resolution", "note")


@pytest.mark.parametrize("resolves", [False, True])
def test_the_fallback_to_loopback_is_fatal_on_two_hosts(new_job, resolves):
    cluster = Cluster(job := new_job(nccl=None, private=True, stall=600))
    (job.folder / "train.py").write_text(GLOO)
    for host in range(2):
        if not resolves:
            cluster.set_names(host, {})
        meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "10.1.0.1", "MASTER_PORT": "29500"}
        cluster.start(host, torch_python("2.3.0-cpu"), "train.py", env=meeting)
    if resolves:
        job.expect_healthy(2)
        return

    def check(verdict):
        assert [error["code"] for error in verdict.errors] == ["bad-interface"]
        verdict.check_text(
            [r"only on 127\.0\.0\.1", "ECONNREFUSED", "does not resolve", "export GLOO_SOCKET_IFNAME=eth0"]
        )

    job.wait_verdict(check)


def test_data_parallel_in_a_small_shm_from_libc_alone(new_job):
    hidden = {"RANKTRACE_DISABLE": "nccl", "CUDA_VISIBLE_DEVICES": "0,1", "NCCL_CUMEM_HOST_ENABLE": "0"}
    job = new_job(nccl=None, shm="1m", env=hidden)
    start_torch(job, DATA_PARALLEL, ranks=1, launch="python")
    mention = [r"fallocate on /dev/shm/nccl-\w+ for .*ENOSPC", "of 1 MiB", "shm-size", r"train\.py:4"]
    job.expect_ended("resource-exhausted", [], state="failed", mention=mention)
    assert "NCCL Error 2" in job.output


@pytest.mark.parametrize(("version", "code"), [("2.3.0-cpu", "crash"), (DEFAULT_TORCH, "resource-exhausted")])
def test_a_data_loader_in_a_small_shm(new_job, version, code):
    """Older releases die of SIGBUS, and newer ones reserve the space first."""
    job = new_job(nccl=None, shm="1m")
    start_torch(job, LOADER, ranks=1, launch="each", version=version)
    job.expect_ended(code, [0], state="failed", mention=["child", "/dev/shm/torch_", "shm-size"])


def test_an_elastic_restart_keeps_the_first_failure(job):
    (job.folder / "train.py").write_text(FAILS_ONCE)
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--max-restarts=1"]
    job.start(torch_python(), *torchrun, "--nproc-per-node=2", "train.py")
    first, second = job.expect_healthy(2).report["runs"]
    assert (first["state"], second["state"]) == ("failed", "ok")
    verdict = job.diagnose("--run", first["id"], job.traces)
    verdict.check_fault("rank-exited", [1], mention=["ValueError", r"train\.py:7"])
