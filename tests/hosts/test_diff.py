"""`ranktrace diff`, of runs and of doctor's snapshots."""

import json

import pytest

from harness import ROOT
from harness.pytorch import start_torch

HOST_A = {"SIMGPU_P2P": "off", "SIMGPU_DRIVER": "535.129.03", "SIMGPU_NAME": "RTX 4090"}
HOST_B = {"SIMGPU_P2P": "broken", "SIMGPU_DRIVER": "545.23.08", "SIMGPU_NAME": "RTX 3090"}


def finished(job, *words, name="hosts", size=2, env=None):
    job.start_ranks(size, job.build(name), *words, env=env, tracer="preload")
    assert set(job.wait_end()) == {0}
    return job.traces


def diff(job, *operands):
    """The differences, after checking that text, JSON and exit status agree."""
    report = job.ranktrace("diff", "--json", *operands, status=(0, 1))
    text, differences = job.ranktrace("diff", *operands, status=report.status), report.json()["differences"]
    assert report.status == bool(differences)
    places = [text.stdout.index(f"  {difference['label']}") for difference in differences[:16]]
    assert places[:1] == sorted(places)[:1]
    return differences


def brief(differences):
    return [(difference["name"], difference["good"], difference["bad"]) for difference in differences]


def test_a_hang_leads_with_the_operation_the_transport_and_the_driver(new_job):
    good = finished(new_job(env=HOST_A), "first")
    bad = new_job(env={**HOST_B, "NCCL_DEBUG": "WARN"}, shm="2g")
    bad.start_ranks(2, bad.build("hosts"), "first", tracer="preload")
    bad.wait_ready(2)
    bad.expect_hang("transport-stall", [0, 1])
    differences = diff(bad, good, bad.traces)
    assert differences[0]["label"].startswith("AllReduce #1")
    assert brief(differences[:4]) == [
        ("result", "finished", "never finished: hung [transport-stall], ranks 0-1 suspected"),
        ("transport", "SHM/direct within a host", "P2P/CUMEM/read within a host"),
        ("driver.version", "535.129.03", "545.23.08"),
        ("gpu.model", "RTX 4090", "RTX 3090"),
    ]
    others = {
        difference["name"]: difference["bad"] for difference in differences if not difference["relevant"]
    }
    assert others == {"shm.size": "2 GiB", "env.NCCL_DEBUG": "WARN"}


@pytest.mark.slow
def test_pytorchs_first_barrier_on_a_good_host_and_a_bad_one(new_job):
    good, bad = (new_job(nccl=None, private=True, stall=3, env=env) for env in (HOST_A, HOST_B))
    program = ROOT / "tests/cases/faults/seed_barrier_broken_p2p.py"
    start_torch(good, program, ranks=2)
    good.expect_healthy(2)
    start_torch(bad, program, ranks=2)
    bad.wait_ready(2)
    bad.expect_hang("transport-stall", [0, 1], mention=["NCCL_P2P_DISABLE=1"])
    labels = [difference["label"] for difference in diff(bad, good.traces, bad.traces)]
    assert labels == ["barrier #1 on default_pg", "transport", "driver", "GPU model"]


def test_two_healthy_runs_do_not_differ(new_job):
    jobs = [
        new_job(env={"MASTER_PORT": port, "SLURM_JOB_ID": port, "STEPS": "40"}) for port in ("29500", "29501")
    ]
    folders = [finished(job, "second", "grouped") for job in jobs]
    assert jobs[0].ranktrace("diff", *folders).stdout == "no differences\n"


def test_the_settings_of_pytorch_and_of_network_plugins_differ(new_job):
    settings = {
        "PYTORCH_ALLOC_CONF": "expandable_segments:True",
        "TORCH_FR_BUFFER_SIZE": "100",
        "FI_PROVIDER": "efa",
        "OFI_NCCL_PROTOCOL": "RDMA",
        "UCX_TLS": "rc",
        "NCCL_IB_PKEY": "2",
    }
    job = new_job(env=settings)
    differences = diff(job, finished(new_job()), finished(job))
    assert sorted(brief(differences)) == [
        (f"env.{name}", "not set", settings[name]) for name in sorted(settings)
    ]


def test_the_first_call_that_differs_comes_first(new_job):
    job = new_job()
    good = finished(job, name="graphs")
    (first, *_) = diff(job, good, finished(new_job(env={"NCCL_ALGO": "Ring"}), "update", name="graphs"))
    assert first["kind"] == "calls"
    assert first["good"].startswith("AllReduce #2, 256 x int32 sum at graphs.c:")
    assert first["bad"].startswith("AllReduce #2, 512 x int32 sum")


def test_runs_in_one_folder_are_chosen_by_id(new_job):
    job = new_job()
    finished(job)
    (job.folder / "world").unlink()
    finished(job, "extra")
    older, newer = (run["id"] for run in job.diagnose().report["runs"])
    assert brief(diff(job, f"{job.traces}@{older}", job.traces)) == [("calls", "7", "8")]
    assert diff(job, f"{job.traces}@{newer}", job.traces) == []


@pytest.mark.slow
def test_a_slower_run_differs_in_timing(new_job):
    job = new_job(env={"STEPS": "32"})
    good = finished(job, "first")
    assert [
        each["kind"] for each in diff(job, good, finished(new_job(env={"STEPS": "32"}), "first", "slow"))
    ] == ["timing"]


def test_snapshots_lead_with_the_failed_all_reduce(new_job):
    job = new_job()
    pair = {"CUDA_VISIBLE_DEVICES": "0,1"}
    idle = job.build("idle_nccl", ["-shared", "-fPIC"], link=False)
    job.ranktrace("doctor", "-o", "a.json", env=pair | HOST_A)
    job.ranktrace("doctor", "-o", "again", env=pair | HOST_A)
    job.ranktrace("doctor", "-o", "b.json", "--nccl", idle, env=pair | HOST_B, status=1)
    assert diff(job, "a.json", "again") == []
    assert brief(diff(job, "a.json", "b.json"))[1:3] == [
        ("result", "passes", "gives wrong sums"),
        ("driver.version", "535.129.03", "545.23.08"),
    ]


def snapshot(job, name, facts, unread=()):
    content = {
        "kind": "ranktrace-doctor",
        "host": name,
        "facts": facts,
        "unread": dict.fromkeys(unread, "denied"),
    }
    (job.folder / name).write_text(json.dumps(content))
    return name


def test_what_always_differs_is_hidden_and_what_is_unread_is_no_difference(new_job):
    job = new_job()

    def facts(n):
        return {
            "net.interfaces": "1",
            "net.eth0.addresses": f"10.0.0.{n} fe80::{n}",
            f"gpu.0000:0{n}:00.0.uuid": f"GPU-{n}",
            f"gpu.0000:0{n}:00.0.model": "H100",
            f"pci.gpu.0000:0{n}:00.0.place": f"pci0000:00/0000:00:0{n}.0/0000:0{n}:00.0",
            "ib.mlx5_0.1.gids": f"0=fe80::{n}",
            "env.CUDA_VISIBLE_DEVICES": f"GPU-{n}",
            "shm.free": str(n),
        }

    good = snapshot(job, "a", {**facts(1), "pci.acs": "off"})
    assert diff(job, good, snapshot(job, "b", facts(2), unread=["pci.acs"])) == []
    assert "another key): PCIe ACS" in job.ranktrace("diff", "a", "b").stdout
    bad = snapshot(job, "c", {**facts(2), "net.ib0.mtu": "2044", "env.NCCL_ALGO": "\x1b[2J", "pci.acs": "on"})
    assert [(name, good) for name, good, _ in brief(diff(job, good, bad))] == [
        ("pci.acs", "off"),
        ("net.ib0.mtu", "none"),
        ("env.NCCL_ALGO", "not set"),
    ]
    assert "\x1b" not in job.ranktrace("diff", "a", "c", status=1).stdout


def test_bad_usage_names_its_cause(new_job):
    job = new_job()
    traces = finished(job)
    (job.folder / "cut.json").write_text('{"kind": "ranktrace-doc')
    (job.folder / "other.json").write_text('{"schema": 1}')
    for operands, cause in [
        ([], "GOOD and BAD"),
        ([traces], "three hosts"),
        ([traces, "absent"], "No such file"),
        ([traces, f"{traces}@elsewhere"], "neither a host nor a run"),
        (["cut.json", traces], "line 1"),
        (["other.json", traces], "no snapshot"),
    ]:
        assert cause in job.ranktrace.refusal("diff", *operands)
