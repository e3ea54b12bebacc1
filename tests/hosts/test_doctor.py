"""`ranktrace doctor`, on the simulated GPUs and on made-up /proc and /sys trees."""

import json
import os

import pytest

from harness.machine import need_gpus

PAIR = {"CUDA_VISIBLE_DEVICES": "0,1"}
GPUS = ["0000:01:00.0", "0000:02:00.0"]


def doctor(job, *arguments, env=None):
    """The exit status, the checks by code, and the snapshot."""
    result = job.ranktrace("doctor", "--json", *arguments, env=env, status=(0, 1))
    snapshot = result.json()
    return result.status, {check["code"]: check for check in snapshot["checks"]}, snapshot


def grades(checks):
    return {code: check["result"] for code, check in checks.items() if check["result"] != "ok"}


def make_root(folder, changes=None):
    """A healthy bare-metal host with two GPUs and InfiniBand. A change to None removes the file."""
    files = {
        "proc/cpuinfo": "flags\t: fpu sse2\n",
        "proc/self/limits": "Max locked memory   unlimited   unlimited   bytes\n",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Mon\n",
        "sys/class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE\n",
        "dev/infiniband/uverbs0": "",
        "sys/bus/pci/devices/0000:00:01.0/config": "\0" * 4096,
    }
    for gpu in GPUS:
        attributes = {
            "vendor": "0x10de",
            "class": "0x030200",
            "current_link_width": "16",
            "iommu_group/type": "identity",
        }
        files |= {
            f"sys/devices/pci0000:00/0000:00:01.0/{gpu}/{name}": text for name, text in attributes.items()
        }
    for name, text in (files | (changes or {})).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    for gpu in GPUS:
        (folder / "sys/bus/pci/devices" / gpu).symlink_to(f"../../../devices/pci0000:00/0000:00:01.0/{gpu}")
    return folder


FIRST_GPU = f"sys/devices/pci0000:00/0000:00:01.0/{GPUS[0]}"
TRANSLATED = {f"{FIRST_GPU}/iommu_group/type": "DMA"}
ACS = {"sys/bus/pci/devices/0000:00:01.0/config": ("\0" * 256 + "\x0d\0\1\0\x5f\0\x1d").ljust(4096, "\0")}
HOSTS = {
    "healthy": ({}, {}),
    "iommu": (TRANSLATED, {"iommu": "warning"}),
    "acs": (ACS, {"acs": "warning"}),
    "virtual": ({**TRANSLATED, **ACS, "proc/cpuinfo": "flags\t: fpu hypervisor\n"}, {}),
    "lanes": ({f"{FIRST_GPU}/current_link_width": "4"}, {"link-width": "warning"}),
    "memlock": ({"proc/self/limits": "Max locked memory   65536   65536   bytes\n"}, {"memlock": "warning"}),
    "no-devices": ({"dev/infiniband/uverbs0": None}, {"infiniband": "warning"}),
    "port-down": ({"sys/class/infiniband/mlx5_0/ports/1/state": "1: DOWN\n"}, {"infiniband": "warning"}),
    "module": (
        {"proc/driver/nvidia/version": "NVRM version: Module  535.54.03  Mon\n"},
        {"driver-mismatch": "error"},
    ),
}


def test_each_known_cause_is_found_and_no_other(new_job):
    job = new_job()
    for name, (changes, expected) in HOSTS.items():
        root = make_root(job.folder / name, changes)
        status, checks, _ = doctor(job, "--no-all-reduce", "--root", root, env={"NCCL_IB_DISABLE": "0"})
        assert grades(checks) == expected, name
        assert status == ("error" in expected.values())


def test_a_small_shm_is_a_warning(new_job):
    status, checks, _ = doctor(new_job(shm="64m"), "--no-all-reduce")
    assert status == 0
    assert "64 MiB" in checks["shm"]["summary"]
    assert "shm" not in doctor(new_job(shm="4g"), "--no-all-reduce")[1]


def test_interface_variables_are_held_against_the_interfaces(new_job):
    job = new_job(private=True)
    for variable, value, fits in [
        *[("NCCL_SOCKET_IFNAME", value, True) for value in ("l", "=lo", "eth0,lo", "^docker")],
        *[("NCCL_SOCKET_IFNAME", value, False) for value in ("eth0", "=l", "^lo")],
        ("GLOO_SOCKET_IFNAME", "l", False),
    ]:
        status, checks, _ = doctor(job, "--no-all-reduce", env={variable: value})
        assert status == (not fits), value
        assert fits or checks["bad-interface"]["advice"].endswith("choose from: lo")


def test_the_snapshot_is_private_and_holds_no_secret(new_job):
    job = new_job()
    env = {
        "NCCL_ALGO": "Ring",
        "NCCL_AUTH_TOKEN": "hunter2",
        "HOME_TOWN": "hunter2",
        "SIMGPU_NAME": "A\x1b[2J",
    }
    result = job.ranktrace("doctor", "--no-all-reduce", "-o", "host.json", env=env, status=(0, 1))
    saved = job.folder / "host.json"
    assert "\x1b" not in result.stdout
    assert "hunter2" not in saved.read_text()
    assert saved.stat().st_mode & 0o777 == 0o600
    facts = json.loads(saved.read_text())["facts"]
    assert (facts["env.NCCL_ALGO"], facts["gpu.visible"], facts["kernel.release"]) == (
        "Ring",
        "8",
        os.uname().release,
    )


def test_hidden_gpus_are_an_error(new_job):
    status, checks, _ = doctor(new_job(), env={"CUDA_VISIBLE_DEVICES": ""})
    assert status == 1
    assert "cuInit gave error 100" in checks["driver"]["summary"]


@pytest.mark.parametrize("real_gpus", [False, pytest.param(True, marks=pytest.mark.gpu)], ids=["sim", "gpu"])
def test_working_pairs_pass(new_job, real_gpus):
    if real_gpus:
        need_gpus(2)
    status, checks, snapshot = doctor(new_job(real_gpus=real_gpus), env={**PAIR, "SIMGPU_P2P": "on"})
    assert status == 0
    assert (
        snapshot["facts"]["test.with_peer_access"]
        == snapshot["facts"]["test.without_peer_access"]
        == "passes"
    )
    assert real_gpus or checks["all-reduce-with-peer-access"]["summary"].endswith("NCCL chose P2P for 1")


@pytest.mark.slow
def test_broken_peer_access_is_told_from_a_broken_host(new_job):
    status, checks, _ = doctor(new_job(), "--timeout", "4", env={**PAIR, "SIMGPU_P2P": "broken"})
    assert status == 1
    assert "hangs between GPUs 0-1" in checks["all-reduce-with-peer-access"]["summary"]
    assert "NCCL_P2P_DISABLE=1" in checks["all-reduce-with-peer-access"]["advice"]
    assert checks["all-reduce-without-peer-access"]["result"] == "ok"


def test_wrong_sums_are_found_and_the_test_gives_up_after_three(new_job):
    job = new_job()
    status, checks, _ = doctor(job, "--nccl", job.build("idle_nccl", ["-shared", "-fPIC"], link=False))
    assert status == 1
    check = checks["all-reduce-with-peer-access"]
    assert (
        "wrong sums between GPUs 0-1, 0-2, 0-3: 262144 of 262144; 25 more pairs not tried" in check["summary"]
    )
    assert "NCCL_P2P_DISABLE" not in check["advice"]


def test_a_missing_nccl_is_no_pass(new_job):
    _, checks, snapshot = doctor(new_job(), "--nccl", "libabsent.so")
    assert "libabsent.so" in checks["all-reduce"]["summary"]
    assert "test.with_peer_access" not in snapshot["facts"]


def test_it_says_whether_tracing_sees_nccl(new_job):
    job = new_job(nccl="2.22.3")
    status, checks, _ = doctor(job, "--no-all-reduce", "--", job.build("hosts"))
    assert status == 0
    assert "tracing sees NCCL 2.22.3 in hosts" in checks["tracing"]["summary"]
    status, checks, _ = doctor(job, "--no-all-reduce", "--", job.build("hosts"), "alone")
    assert status == 1
    assert "linked statically" in checks["tracing"]["advice"]
    assert "sees CUDA" in checks["tracing"]["summary"]
    assert "neither" in doctor(job, "--no-all-reduce", "--", "echo", "not JSON")[1]["tracing"]["summary"]
    assert "failed before" in doctor(job, "--no-all-reduce", "--", "false")[1]["tracing"]["summary"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["--timeout", "soon"], "soon"),
        (["--root", "absent"], "absent"),
        (["--nccl", "./absent.so"], "No such file"),
        (["-o", "absent/host.json"], "No such file"),
    ],
)
def test_bad_usage_names_its_cause(new_job, arguments, cause):
    assert cause in new_job().ranktrace.refusal("doctor", *arguments)
