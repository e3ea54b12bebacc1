"""Jobs of several worlds: a trainer and an inference server, with a group for weights between them."""

import shutil
import time
from pathlib import Path

import pytest

from harness import ROOT, Job, Verdict
from harness.pytorch import DEFAULT_TORCH, OLDER_TORCHES, torch_python

STALL_SECONDS = 1


def start_worlds(job: Job, *words: str, server_size: int = 2, options: tuple[str, ...] = ()) -> None:
    """Each process has a `run` of its own, so only the communicator for weights joins the two."""
    for name, size, first_gpu in (("trainer", 2, 0), ("server", server_size, 2)):
        program = Path(shutil.copy(job.build("worlds"), job.folder / name))
        for rank in range(size):
            place = {"RANK": rank, "LOCAL_RANK": first_gpu + rank, "WORLD_SIZE": size}
            env = {key: str(value) for key, value in {**place, "SERVER_SIZE": server_size}.items()}
            started = job.start(program, name, *words, env=env, options=options)
            job.wait_for(started.descendants, "its command")  # so that the order of the launch is certain
    job.wait_ready(2 + server_size)


def check_blames(verdict: Verdict, codes: str, rank: int, world: str) -> None:
    verdict.check_fault(codes, [rank], mention=[rf"^[^\n]*: (possibly, )?rank {rank} of {world}\b"])
    names = {each["id"]: each["name"] for each in verdict.report["worlds"]}
    assert [names[each] for each in verdict.errors[0]["worlds"]] == [world]
    assert [name[:5] for name in names.values()] == ["train", "serve"], "not in the order of their launch"
    assert len(verdict.report["runs"]) == 1
    assert verdict.coverage["ranks_expected"] == verdict.coverage["ranks_seen"]


def check_no_error(verdict: Verdict, state: str) -> None:
    assert (verdict.state, verdict.errors) == (state, [])
    assert sorted(row["rank"] for row in verdict.report["ranks"]) == [0, 0, 1, 1]
    assert len(verdict.report["worlds"]) == 2


def expect_rest(job: Job) -> Verdict:
    job.wait_verdict(lambda seen: check_no_error(seen, "running"))
    time.sleep(3 * STALL_SECONDS)  # a false alarm needs this long
    return job.wait_verdict(lambda seen: check_no_error(seen, "running"))


@pytest.mark.parametrize(
    ("fault", "server_size", "rank", "world"),
    [("refuses", 2, 1, "server"), ("refuses", 1, 0, "server"), ("stuck", 2, 1, "trainer")],
)
def test_waits_are_followed_across_worlds(new_job, fault, server_size, rank, world):
    job = new_job()
    start_worlds(job, fault, server_size=server_size)
    job.expect_standing(lambda seen: check_blames(seen, "rank-absent", rank, world))


def test_a_crash_is_named_with_its_world(new_job):
    job = new_job()
    start_worlds(job, "crashes")
    job.wait_verdict(lambda seen: check_blames(seen, "crash", 0, "trainer"))


def test_the_healthy_twin(new_job):
    job = new_job()
    start_worlds(job, "healthy")
    assert set(job.wait_end()) == {0}
    check_no_error(job.diagnose(), "ok")


@pytest.mark.parametrize("story", ["trains", "rests"])
def test_a_server_may_wait_for_weights(new_job, story):
    job = new_job()
    start_worlds(job, story, options=("--kill-after", "0"))
    verdict = expect_rest(job)
    assert [row["waiting_in"]["op"] for row in verdict.report["ranks"] if row["waiting_in"]].count(
        "Broadcast"
    ) == 2
    assert all(process.poll() is None for process in job.processes)


FAULTS = {
    "refuses": ("rank-absent", 1, "serve.py"),
    "stuck": ("rank-absent", 1, "train.py"),
    "refuses-first": ("init-incomplete|rank-absent", 1, "serve.py"),
    "never-comes": ("init-incomplete", 1, "serve.py"),
}
IN_CI = {("nccl", "hand", "refuses"), ("gloo", "helper", "trains-on")}


def torch_rows():
    for version in (DEFAULT_TORCH, OLDER_TORCHES[0]):
        for backend in ("nccl", "gloo"):
            for maker in ("hand", "helper"):
                for story in (*FAULTS, "healthy", "rests", "trains", "trains-on"):
                    is_in_ci = version == DEFAULT_TORCH and (backend, maker, story) in IN_CI
                    marks = pytest.mark.slow if is_in_ci else pytest.mark.long
                    yield pytest.param(version, backend, maker, story, marks=marks)


@pytest.mark.parametrize(("version", "backend", "maker", "story"), list(torch_rows()))
def test_pytorch(new_job, version, backend, maker, story):
    job = new_job(nccl=None, private=True, stall=STALL_SECONDS)
    shutil.copy(ROOT / "tests/cases/job.py", job.folder)
    launch = "export MASTER_ADDR=127.0.0.1 WORLD_SIZE=2 OMP_NUM_THREADS=1\n"
    for first_gpu, script in ((0, "train.py"), (2, "serve.py")):
        shutil.copy(ROOT / "tests/programs/rl.py", job.folder / script)
        for rank in range(2):
            place = f"RANK={rank} LOCAL_RANK={first_gpu + rank} MASTER_PORT={29500 + first_gpu}"
            launch += f"{place} {torch_python(version)} {script} {backend} {maker} {story} &\n"
    job.start("sh", "-c", launch + "wait")
    job.wait_ready(4)
    if story in FAULTS:
        job.expect_standing(lambda seen: check_blames(seen, *FAULTS[story]))
    elif story == "healthy":
        job.wait_end()
        check_no_error(job.diagnose(), "ok")
    else:
        expect_rest(job)
