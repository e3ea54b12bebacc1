"""What the traces keep, and what the decoder says when some of it is gone."""

import shutil
import stat
from collections import Counter

import pytest

from harness import NCCLS, line_of

NCCL = NCCLS[0]
CAP_MB = 0.25


def hang(job, program, **options):
    job.start_ranks(3, program, "asleep", **options)
    job.wait_ready(3)
    return job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [2]))


def test_call_sites_outlive_the_binary(new_job):
    job = new_job(nccl=NCCL)
    program = job.folder / "trainer"
    shutil.copy(job.build("absent", ["-fno-inline"]), program)
    hang(job, program)
    job.wait_output(r"\[rank-absent\]")
    job.kill()
    program.unlink()
    site = line_of("absent", "the others wait here")
    with job.explained():
        verdict = job.diagnose(elsewhere=True)
        verdict.check_fault("rank-absent", [2], mention=[site, r"\btrain\b"])
        assert "absent.c:" in verdict.ranks[0]["waiting_in"]["site"]


@pytest.mark.parametrize("missing", [0, 2], ids=["a_waiter", "the_culprit"])
def test_a_rank_without_files_is_named_and_not_called_dead(new_job, missing):
    job = new_job(nccl=NCCL)
    process = hang(job, job.build("absent")).ranks[missing]["process"]

    def each_wait_is_overdue(verdict):
        assert all((verdict.ranks[rank]["waiting_in"] or {}).get("seconds", 0) > 1.5 for rank in (0, 1))

    job.wait_verdict(each_wait_is_overdue, elsewhere=True)
    job.kill()
    (pid,) = (row["pid"] for row in job.diagnose().report["processes"] if row["id"] == process)
    for path in list(job.traces.glob(f"*-{pid}-*")):
        path.unlink()
    with job.explained():
        verdict = job.diagnose(elsewhere=True)
        never = [r"\b(died|dead|killed|crashed)\b", "made no call"]
        verdict.check_fault(
            "rank-absent|rank-silent", [2], mention=["2 of 3", rf"rank {missing}\b"], never=never
        )
        assert (verdict.coverage["ranks_seen"], verdict.coverage["ranks_expected"]) == (2, 3)
        assert missing != 2 or verdict.errors[0]["certainty"] != "certain"


def test_a_finished_job_with_files_missing_is_not_ok(new_job):
    job = new_job(nccl=NCCL)
    job.start_ranks(3, job.build("steps"), only=[0, 2])
    job.start_ranks(3, job.build("steps"), only=[1], tracer=None)
    assert job.wait_end() == [0, 0, 0]
    with job.explained():
        verdict = job.diagnose()
        assert (verdict.state, verdict.errors, verdict.statuses) == ("unknown", [], [3, 3])
        verdict.check_text(mention=["2 of 3", r"rank 1\b"])


def test_a_bare_preload_is_enough(new_job):
    job = new_job(nccl=NCCL)
    hang(job, job.build("absent"), tracer="preload")
    job.expect_hang("rank-absent", [2], mention=[line_of("absent", "the others wait here")])
    assert {stat.S_IMODE(path.stat().st_mode) for path in job.traces.iterdir()} == {0o600}


def long_run(new_job, *words):
    job = new_job(nccl=NCCL, env={"RANKTRACE_MAX_MB": str(CAP_MB)})
    job.start_ranks(3, job.build("long_run"), *words)
    job.wait_ready(3)
    return job


def check_rotated_within_cap(job):
    sizes = Counter()
    for path in job.traces.glob("*.rtrace"):
        sizes[path.name.removesuffix(".rtrace").removesuffix(".old")] += path.stat().st_size
    assert max(sizes.values()) <= CAP_MB * 2**20
    kept = Counter(record["fields"]["seq"] for record in job.dump("--call", "ncclAllReduce"))
    assert (kept[9], kept[2503]) == (0, 3), "the early steps must be gone, and the last ones kept"


@pytest.mark.slow
def test_a_long_run_keeps_its_verdict_within_the_cap(new_job):
    job = long_run(new_job, "asleep")
    site = line_of("long_run", "ALL_REDUCE(world)")
    job.expect_hang("rank-absent", [2], waiting={"AllReduce": [0, 1]}, mention=["#2504", site, "3 of 3"])
    check_rotated_within_cap(job)


@pytest.mark.slow
def test_a_mismatch_that_was_rotated_away_is_still_noticed(new_job):
    job = long_run(new_job, "diverges")
    job.expect_ended("collective-mismatch", [2])
    check_rotated_within_cap(job)


@pytest.mark.slow
def test_a_long_healthy_run(new_job):
    job = long_run(new_job, "healthy")
    assert [row["operations"] for row in job.expect_healthy(3).ranks.values()] == [2504] * 3
    check_rotated_within_cap(job)
