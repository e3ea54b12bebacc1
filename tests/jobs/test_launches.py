"""One launch is one job, whether or not its ranks met."""

import pytest

from harness import ROOT, Verdict
from harness.pytorch import start_torch

OWN_PORT = ROOT / "tests/programs/own_port.py"


@pytest.mark.parametrize(
    ("launch", "way", "ranks"),
    [
        pytest.param("fork", "url", 3, marks=pytest.mark.slow),
        pytest.param("each", "variable", 4, marks=pytest.mark.long),
        pytest.param("torchrun", "variable", 2, marks=pytest.mark.long),
    ],
)
def test_ranks_that_each_chose_a_port(new_job, launch, way, ranks):
    job = new_job(nccl=None, private=True)
    start_torch(job, OWN_PORT, way, ranks=ranks, launch=launch)
    job.wait_ready(ranks)
    dialling = range(0 if launch == "torchrun" else 1, ranks)  # torchrun hosts the store in place of rank 0

    def check(verdict: Verdict) -> None:
        verdict.check_fault("connect-failed", dialling, mention=["free MASTER_PORT"], never=["firewall"])
        assert len(verdict.report["runs"]) == 1
        assert verdict.coverage["ranks_seen"] == verdict.coverage["ranks_expected"] == ranks

    job.blame.allowed.update(range(ranks))  # until all have dialled, any may be the one that is missing
    job.expect_standing(check)


@pytest.mark.long
def test_ranks_that_share_a_port(new_job):
    job = new_job(nccl=None, private=True)
    start_torch(job, OWN_PORT, "url", "healthy", ranks=3)
    job.expect_healthy(3)


@pytest.mark.parametrize("word", ["crashes", "healthy"])
def test_the_worlds_of_one_step_get_one_verdict(new_job, word):
    """The second world starts later, and would be the newest run if it were a job of its own."""
    job = new_job()
    program = job.build("helped")
    for name, words in (("first", [word, "waits"]), ("second", [])):
        (job.folder / name).mkdir()
        script = f"cd {name}; exec {program} {' '.join(words)} pauses"
        job.start_ranks(2, "sh", "-c", script, env={"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"})
        job.wait_for(lambda: len(list(job.folder.glob(f"{name}/ready.*"))) == 2, "a world")  # noqa: B023
    for name in ("first", "second"):
        (job.folder / name / "go").touch()

    def check(verdict: Verdict) -> None:
        assert (len(verdict.report["runs"]), len(verdict.report["worlds"])) == (1, 2)
        if word == "healthy":
            assert (verdict.state, verdict.findings) == ("ok", [])
        else:
            verdict.check_fault("crash", [1], mention=["rank 1 of world 1 crashed"])

    job.wait_verdict(check)
