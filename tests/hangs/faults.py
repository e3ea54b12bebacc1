"""The faults planted in the C jobs, with their right verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness import NCCLS, Job, line_of


@dataclass
class Fault:
    command: str  # a job of tests/programs, and its words
    code: str
    suspects: Sequence[int]
    waiting: Mapping[str | None, Sequence[int]] = field(default_factory=dict)
    mention: Sequence[str] = ()
    ranks: int = 3
    processes: int | None = None  # if not one for each rank
    oldest: str = NCCLS[0]
    env: Mapping[str, str] = field(default_factory=dict)  # the healthy twin runs without it
    finishes_with: Mapping[str, str] | None = None  # the settings under which the job exits 0 all the same

    @property
    def name(self) -> str:
        return "-".join([*self.command.split(), *(name.removeprefix("SIMGPU_").lower() for name in self.env)])

    def runs_on(self, nccl: str) -> bool:
        return NCCLS.index(nccl) >= NCCLS.index(self.oldest)

    def start(self, job: Job, healthy: bool = False) -> None:
        name, *words = self.command.split()
        words += ["healthy"] * healthy
        job.start_ranks(
            self.processes or self.ranks, job.build(name), *words, env={} if healthy else self.env
        )

    def check(self, job: Job) -> None:
        self.start(job)
        job.wait_ready(self.ranks)
        if self.finishes_with is not None and self.finishes_with.items() <= job.env.items():
            job.expect_ended(self.code, self.suspects, mention=self.mention)
            assert set(job.wait_end()) == {0}
        else:
            job.expect_hang(self.code, self.suspects, waiting=self.waiting, mention=self.mention)


def absent(command: str, culprit: int, waiters: Sequence[int], **more) -> Fault:
    return Fault(command, "rank-absent", [culprit], {"AllReduce": waiters, None: [culprit]}, **more)


def mismatch(command: str, suspects: Sequence[int], *mention: str, **more) -> Fault:
    more.setdefault("finishes_with", {"SIMGPU_MISMATCH": "finish"})
    return Fault(command, "collective-mismatch", suspects, mention=mention, **more)


def deadlock(words: str, operation: str = "AllReduce") -> Fault:
    return Fault(f"deadlock {words}", "deadlock", [0, 1], {"AllReduce": [2]} | {operation: [0, 1]})


ALL_WAIT = {"AllReduce": [0, 1, 2]}
THE_WAIT = line_of("absent", "the others wait here")
ASLEEP = absent("absent asleep ahead", 2, [0, 1], mention=[THE_WAIT, r"AllReduce #4\b"])
BOTH_SEND = deadlock("sends", "Send")

FAULTS = [
    ASLEEP,
    absent("absent computing", 2, [0, 1], mention=["comput|busy"]),
    absent("absent chain", 2, [0, 1]),
    absent("absent asleep watched", 2, [0, 1], mention=[r"AllReduce #4\b"]),
    # Older releases connect as they make the communicator.
    Fault(
        "capture collective", "rank-absent", [2], {"AllReduce": [0, 1]}, ["graph's capture"], oldest="2.28.9"
    ),
    Fault("capture pairs", "rank-absent", [2], mention=["graph's capture"], oldest="2.28.9"),
    Fault("device_comm", "rank-absent", [2], {"DevCommCreate": [0, 1]}, oldest="2.32.7"),
    mismatch("mismatch kind", [2], "Broadcast", "AllReduce"),
    mismatch("mismatch count", [2], r"\b300\b", r"\b256\b", waiting=ALL_WAIT),
    mismatch("mismatch type", [2], r"float64|\bfp?64\b|double", waiting=ALL_WAIT),
    mismatch("mismatch reduction", [2], r"\bmax\b", r"\bsum\b", finishes_with={}),
    mismatch("mismatch root", [2], "root"),
    mismatch("mismatch pair", [0, 2], "Send", "Recv", r"\b300\b"),
    deadlock("communicators"),
    deadlock("receives", "Recv"),
    deadlock("streams"),
    deadlock("threads"),
    Fault(
        "steps", "transport-stall", [0, 1, 2], ALL_WAIT, ["NCCL_P2P_DISABLE=1"], env={"SIMGPU_P2P": "broken"}
    ),
    # Without markers a stuck GPU looks like a stuck link, and nobody can be blamed.
    Fault("steps", "transport-stall", [], ALL_WAIT, ["GPU"], env={"SIMGPU_FREEZE": "1:4"}),
    Fault("steps late", "init-incomplete", [2]),
    Fault("teardown graph", "teardown-stall", [2], mention=["Destroy"], oldest="2.22.3"),
    # Older releases let the others leave.
    Fault("teardown asleep", "teardown-stall", [2], mention=["Destroy"], oldest="2.28.9"),
    absent("communicators nonblocking", 3, [0, 1, 2], ranks=4),
    absent("communicators split", 3, [1], ranks=4, oldest="2.22.3"),
    absent("communicators shrink", 3, [1, 2], ranks=4, oldest="2.28.9"),
    absent("communicators grow", 3, [0, 1, 2], ranks=4, oldest="2.32.7"),
    Fault("communicators nonblocking early", "init-incomplete", [3], ranks=4),
    Fault("communicators split early", "init-incomplete", [3], ranks=4, oldest="2.22.3"),
    Fault("communicators shrink early", "init-incomplete", [3], ranks=4, oldest="2.28.9"),
    Fault("communicators grow early", "init-incomplete", [3], ranks=4, oldest="2.32.7"),
    mismatch("one_process grouped", [2], r"\b257\b", processes=1),
    absent("one_process threads", 2, [0, 1], processes=1),
]
