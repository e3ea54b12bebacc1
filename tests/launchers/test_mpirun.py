"""Open MPI's mpirun, with two nodes."""

import re
import shutil
import signal

import pytest
from launcher_jobs import (
    TRAIN_C,
    check_gathered,
    documented,
    expect_one_crash,
    expect_one_hang,
    expect_partial_verdicts,
    expect_silence,
    printed,
    traced,
)
from nodes import Nodes

from harness import NCCLS

pytestmark = pytest.mark.slow

SIZE = 4
MPIRUN = ["mpirun", "--host", "node-0:2,node-1:2", "-n", SIZE]


def open_mpi_nodes(new_job, stall):
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("Open MPI is missing: run scripts/setup --all")
    nodes = Nodes(job := new_job(nccl=NCCLS[0], private=True, stall=stall))
    (job.folder / "mpirun").symlink_to(shutil.which("mpirun.openmpi"))
    job.env |= {
        "PATH": f"{job.folder}:{job.env['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_plm_rsh_agent": str(nodes.remote_shell),
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "OMPI_MCA_oob_tcp_if_include": "10.1.0.0/24",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
    }
    return job, nodes


@pytest.fixture
def start(new_job):
    def start_train(word, stall=2, folder=None):
        job, nodes = open_mpi_nodes(new_job, stall)
        nodes.submit(*MPIRUN, *traced(folder or job.traces), job.build(TRAIN_C), word)
        return job, nodes

    return start_train


def test_a_hang(start):
    job, _ = start("asleep")
    expect_one_hang(job, SIZE)


def test_its_healthy_twin(start):
    job, _ = start("healthy", stall=600)
    expect_silence(job, SIZE)


def test_a_crash(start):
    job, _ = start("crash", stall=600)
    expect_one_crash(job, SIZE)


def test_an_interrupted_job_blames_nobody(start):
    job, _ = start("endless", stall=600)
    job.wait_ready(SIZE)
    job.processes[0].send_signal(signal.SIGINT)
    job.expect_ended("rank-killed", [], mention=["No rank is at fault"])
    assert len(printed(job)) <= 1  # mpirun may kill `run` before it has had the time


def test_a_hang_that_is_interrupted_before_the_stall_time_is_hinted_at(start):
    job, _ = start("asleep", stall=600)
    job.wait_ready(SIZE)
    job.wait_for(lambda: job.dump("--call", "snapshot"), "a wait that is long enough for a snapshot")
    job.processes[0].send_signal(signal.SIGINT)
    job.expect_ended("rank-killed", [], mention=[r"waited \d+s for rank 3", "may have been hung"])


def test_run_around_mpirun_takes_no_test_of_a_name_for_a_failed_lookup(new_job):
    job, nodes = open_mpi_nodes(new_job, stall=600)
    nodes.submit(
        *nodes.on(0), *traced(job.traces), "mpirun", "--oversubscribe", "-n", 2, job.build(TRAIN_C), "crash"
    )
    expect_one_crash(job, 2)
    assert [row for row in job.dump("--call", "lookup-result") if row["fields"]["error"]] == []


def advised_gathering(job, nodes):
    advice = expect_partial_verdicts(job)
    return advice.replace("HOSTS", "node-0 node-1").replace(" ssh ", f" {nodes.remote_shell} ")


def test_advice_with_an_odd_folder_can_be_pasted(start):
    job, nodes = start("asleep", folder="local/a b;$(c)")
    assert "4 of 4 ranks" in nodes.ask(advised_gathering(job, nodes))
    again = re.search(r"again: +(.*)\n", job.output)[1]
    assert "2 of 4 ranks" in job.run(*nodes.on(0), "bash", "-c", again, env=job.env).stdout


def test_traces_on_each_node_are_gathered(start):
    job, nodes = start("asleep", folder="local/traces")
    advice = advised_gathering(job, nodes)
    (job.folder / "hostfile").write_text("node-0\nnode-1\n")
    check_gathered(nodes, advice, "HOSTFILE=hostfile DIR=local/traces\n" + documented("-pernode"))
