"""The library sees NCCL however it is loaded, and makes nothing look present that is not."""

import pytest

from harness import NCCLS, line_of
from harness.paths import C_JOBS

NCCL = "2.22.3"
ROUTES = ["local", "handle"]  # all other C jobs link it
CALLS = ["ncclGetUniqueId", "ncclCommInitRank", "ncclAllReduce", "ncclCommDestroy"]


def command(job, route):
    if route == "local":
        return [job.build("load_local", link=False), job.build("absent", ["-shared", "-fPIC"])]
    return [job.build("absent", [f"-include{C_JOBS}/through_handle.h"], link=False)]


@pytest.mark.parametrize("route", ROUTES)
def test_a_hang_is_seen(new_job, route):
    job = new_job(nccl=NCCL)
    job.start_ranks(3, *command(job, route), "asleep")
    job.wait_ready(3)
    site = line_of("absent", "the others wait here")
    job.expect_hang("rank-absent", [2], waiting={"AllReduce": [0, 1]}, mention=[site])


@pytest.mark.parametrize("route", ROUTES)
def test_every_operation_is_seen_once(new_job, route):
    job = new_job(nccl=NCCL)
    job.start_ranks(3, *command(job, route), "asleep", "healthy")
    assert [row["operations"] for row in job.expect_healthy(3).ranks.values()] == [4, 4, 4]


@pytest.mark.parametrize("nccl", NCCLS)
@pytest.mark.parametrize("linked", [True, False], ids=["linked", "unlinked"])
def test_no_absent_symbol_looks_present(new_job, nccl, linked):
    job = new_job(nccl=nccl)
    program = job.build("symbols", ["-Wl,--no-as-needed"], link=linked)
    untraced = job.run(program).stdout
    assert "handle ncclAllReduce 1" in untraced
    assert f"default ncclAllReduce {linked:d}" in untraced
    assert f"weak ncclCommGrow {linked and nccl == '2.32.7':d}" in untraced
    assert job.start(program, tracer="preload").wait() == 0
    assert job.output == untraced


@pytest.mark.parametrize("twin", [["healthy"], []], ids=["healthy", "hung"])
def test_an_unseen_nccl_is_never_called_healthy(new_job, twin):
    """NCCL's profiling names pass a preload by, as the calls into a static NCCL do."""
    job = new_job(nccl=NCCL)
    job.start_ranks(3, job.build("absent", [f"-D{call}=p{call}" for call in CALLS]), "asleep", *twin)
    job.wait_ready(3)

    def check(verdict):
        assert (verdict.state, verdict.errors, verdict.statuses) == ("unknown", [], [3, 3])
        assert [finding["code"] for finding in verdict.findings] == ["nothing-traced"]
        assert verdict.coverage["blind_spots"]
        verdict.check_text(mention=["no NCCL", "static"])

    if twin:
        assert job.wait_end() == [0, 0, 0]
        job.wait_verdict(check)
    else:
        job.wait_for(lambda: job.dump("--call", "snapshot-end"), "a stall snapshot")
        job.expect_standing(check)
