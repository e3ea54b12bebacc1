"""A pack of a job that has just run."""

import shutil

from harness import NCCLS, line_of, ranktrace


def test_a_pack_holds_the_rings_and_the_source_lines(new_job):
    job = new_job(nccl=NCCLS[0])
    program, rings = job.folder / "trainer", job.folder / "rings"
    shutil.copy(job.build("absent"), program)
    rings.mkdir()
    job.start_ranks(3, program, "asleep", tracer="preload", env={"RANKTRACE_RING_DIR": str(rings)})
    job.wait_ready(3)
    job.wait_verdict(lambda verdict: verdict.check_fault("rank-absent", [2]))
    job.kill()
    assert len(list(rings.rglob("*.ring"))) == 3
    job.ranktrace("pack", "-o", "job.rtpack", job.traces)
    records = job.dump()
    program.unlink()
    shutil.rmtree(rings)
    site = line_of("absent", "the others wait here")
    ranktrace.diagnose(job.folder / "job.rtpack").check_fault("rank-absent", [2], mention=[site])
    packed = ranktrace.dump(job.folder / "job.rtpack")
    assert [row["fields"] for row in packed if row["kind"] != "source"] == [row["fields"] for row in records]
