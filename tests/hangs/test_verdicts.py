"""Each planted fault gets its verdict, and its healthy twin none, on each NCCL and in each simulator mode."""

import signal

import pytest
from faults import ASLEEP, BOTH_SEND, FAULTS

from harness import NCCLS

MODES = {
    "early": {"SIMGPU_EARLY": "1"},
    "finish": {"SIMGPU_MISMATCH": "finish"},
    "spin": {"SIMGPU_SPIN": "1"},
    "queue": {"SIMGPU_QUEUE": "2"},
}
ALL_MODES = {name: value for mode in MODES.values() for name, value in mode.items()}
MODE_NCCL = "2.22.3"  # 2.14.3 launches on a stream of its own, which never fills
DEAD = r"\b(died|dead|killed|crashed)\b"
QUICK, SLOW, LONG = [], [pytest.mark.slow], [pytest.mark.slow, pytest.mark.long]
# One fault of each code, which CI runs in every mode.
TYPICAL = list({fault.code: fault for fault in reversed(FAULTS)}.values())


def row(fault, label, marks, *values):
    return pytest.param(fault, *values, id=f"{fault.name}-{label}", marks=marks)


def tier(nccl, oldest=NCCLS[0]):
    """The oldest release starts fastest, so that is the one in the quick suite. CI adds the newest."""
    return QUICK if nccl == oldest else SLOW if nccl == NCCLS[-1] else LONG


def on_each_nccl(faults):
    return [
        row(fault, nccl, tier(nccl, fault.oldest), nccl)
        for fault in faults
        for nccl in NCCLS
        if fault.runs_on(nccl)
    ]


def in_each_mode():
    rows = []
    for fault in FAULTS:
        nccl = MODE_NCCL if fault.runs_on(MODE_NCCL) else fault.oldest
        if fault.code == "init-incomplete":
            continue  # no kernel is involved
        rows.append(row(fault, "all-modes", QUICK if fault in TYPICAL else SLOW, nccl, ALL_MODES))
        for name, mode in MODES.items():
            if name != "finish" or fault.finishes_with:
                rows.append(row(fault, name, SLOW if fault in TYPICAL else LONG, nccl, mode))
    return rows


@pytest.mark.parametrize(("fault", "nccl"), on_each_nccl([*FAULTS, BOTH_SEND]))
def test_fault(new_job, fault, nccl):
    fault.check(new_job(nccl=nccl))


@pytest.mark.parametrize(("fault", "nccl", "mode"), in_each_mode())
def test_fault_in_mode(new_job, fault, nccl, mode):
    fault.check(new_job(nccl=nccl, env=mode))


def twins():
    """Faults that differ only where the mistake is made share a twin."""
    shared = ("computing", "kind", "type", "reduction", "early", "late")
    faults = {fault.command: fault for fault in FAULTS if not fault.command.endswith(shared)}.values()
    plain = [row(fault, fault.oldest, QUICK, fault.oldest, {}) for fault in faults]
    return plain + [row(fault, f"{NCCLS[-1]}-all-modes", SLOW, NCCLS[-1], ALL_MODES) for fault in faults]


@pytest.mark.parametrize(("fault", "nccl", "mode"), twins())
def test_healthy_twin(new_job, fault, nccl, mode):
    job = new_job(nccl=nccl, env=mode)
    fault.start(job, healthy=True)
    job.expect_healthy(fault.ranks)


def test_sends_that_finish_alone_are_no_deadlock(new_job):
    job = new_job(nccl=NCCLS[0], env=MODES["early"])
    BOTH_SEND.start(job)
    job.expect_healthy(3)


each_nccl = pytest.mark.parametrize("nccl", [pytest.param(nccl, marks=tier(nccl)) for nccl in NCCLS])


@each_nccl
@pytest.mark.parametrize("missing", [1, 2])
def test_a_rank_that_never_started(new_job, nccl, missing):
    job = new_job(nccl=nccl)
    job.start_ranks(3, job.build("steps"), only={0, 1, 2} - {missing})
    job.wait_ready(2)
    job.expect_hang("init-incomplete", [missing], mention=["2 of 3"], never=[DEAD])


@each_nccl
def test_two_ranks_on_one_gpu(new_job, nccl):
    job = new_job(nccl=nccl)
    job.start_ranks(3, job.build("steps"), only=[0, 1])
    job.start_ranks(3, job.build("steps"), only=[2], env={"LOCAL_RANK": "1"})

    def check(verdict):
        verdict.check_fault("duplicate-gpu", [1, 2], state="failed")

    # A rank may be left waiting for one that has already seen the error and gone.
    job.wait_for(lambda: any(process.poll() for process in job.processes), "a rank to fail")
    job.wait_verdict(check)
    job.kill()
    with job.explained():
        check(job.diagnose())


def test_ranks_that_may_share_a_gpu(new_job):
    """Its twin is the same setting on a release that does not know it."""
    sharing = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "LOCAL_RANK": "0"}
    job = new_job(nccl=NCCLS[-1])
    job.start_ranks(3, job.build("steps"), "late", env=sharing)
    job.wait_ready(3)
    job.expect_hang("init-incomplete", [2])
    older = new_job()
    older.start_ranks(3, older.build("steps"), "late", env=sharing)
    older.wait_ready(3)
    older.wait_verdict(lambda verdict: verdict.check_text([r"\[duplicate-gpu\]"]))


def test_one_device_number_may_mean_several_gpus(new_job):
    job = new_job(nccl=NCCLS[0])
    for rank in range(3):
        own_gpu = {"LOCAL_RANK": "0", "CUDA_VISIBLE_DEVICES": str(rank)}
        job.start_ranks(3, job.build("steps"), only=[rank], env=own_gpu)
    job.expect_healthy(3)


def lose_rank(new_job, nccl):
    """Rank 2 vanishes, and no traced process sees it go."""
    job = new_job(nccl=nccl, private=True)
    job.start_ranks(3, job.build("absent"), "asleep", tracer="preload")
    job.wait_ready(3)
    job.rank_process(2).send_signal(signal.SIGKILL)
    return job


@each_nccl
def test_a_lost_node(new_job, nccl):
    def check(verdict):
        verdict.check_fault("rank-silent", [2], waiting={"AllReduce": [0, 1]})

    job = lose_rank(new_job, nccl)
    live = job.wait_verdict(check, elsewhere=True)
    assert live.errors[0]["certainty"] != "certain"
    job.kill()
    with job.explained():
        assert job.diagnose(elsewhere=True).gist() == live.gist()


def test_a_check_on_the_same_host_witnesses_a_death(new_job):
    job = lose_rank(new_job, NCCLS[0])
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-killed", [2]))


def test_a_sleeping_rank_is_not_silent_from_elsewhere(new_job):
    job = new_job(nccl=NCCLS[0], private=True)
    ASLEEP.start(job)
    job.wait_ready(3)
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [2], never=[DEAD]), elsewhere=True)


def test_a_job_that_moves_on_is_judged_by_its_last_wait(new_job):
    """The first wait ends after its verdict and before the kill, as a slow step may on a busy machine."""
    job = new_job(nccl=NCCLS[0])
    job.start_ranks(3, job.build("absent"), "asleep", "dawdles")
    job.wait_ready(3)

    def check(verdict):
        verdict.check_fault("rank-absent", [2], state="hung", waiting={"AllReduce": [0, 1]})
        (job.folder / "go").touch()
        job.wait_for(lambda: job.diagnose().ranks[0]["operations"] == 5, "the next all-reduce")

    assert job.expect_standing(check).ranks[0]["waiting_in"]["seq"] == 5


def test_a_wait_is_no_hang_before_its_time(new_job):
    job = new_job(nccl=NCCLS[0], stall=3600, private=True)
    ASLEEP.start(job)
    job.wait_ready(3)

    def check(verdict):
        assert (verdict.state, verdict.errors, verdict.statuses) == ("running", [], [0, 0])
        assert [verdict.waiting_in(rank) for rank in range(3)] == ["AllReduce", "AllReduce", None]

    job.wait_verdict(check)
    job.kill()
    with job.explained():
        verdict = job.diagnose()
        assert (verdict.state, verdict.errors, verdict.statuses) == ("unknown", [], [3, 3])
        assert verdict.waiting_in(0) == "AllReduce"


@pytest.mark.parametrize("command", ["mismatch count", "deadlock communicators"])
def test_what_is_proved_needs_no_waiting(new_job, command):
    (fault,) = (fault for fault in FAULTS if fault.command == command)
    job = new_job(nccl=NCCLS[0], stall=3600)
    fault.start(job)
    job.wait_ready(3)
    job.wait_verdict(lambda verdict: verdict.check_fault(fault.code, fault.suspects))
