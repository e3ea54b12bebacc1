"""`ranktrace stats`, and the straggler warning."""

import json
import re

import pytest

from harness import line_of, ranktrace
from harness.synthetic import synthetic_traces

STEPS, WARM_STEPS, CALL_BYTES = 40, 3, 1024


def run_uneven(new_job, *words):
    job = new_job(stall=60)
    job.start_ranks(4, job.build("uneven"), *words)
    return job, job.expect_healthy(4)


def stats(job, *options):
    text = job.ranktrace.output("stats", *options, job.traces)
    return json.loads(text) if "--json" in options else text


def blamed(findings):
    return [(finding["code"], finding["severity"], finding["suspects"]) for finding in findings]


def test_a_rank_delayed_by_20_ms_a_step(new_job):
    job, verdict = run_uneven(new_job)
    report, text = stats(job, "--json"), stats(job)
    assert blamed(report["findings"]) == blamed(verdict.findings) == [("straggler", "warning", [2])]
    where = f"between {line_of('uneven', 'end of the step')}.* and {line_of('uneven', '/* loaded */')}"
    assert re.search(where, text) and re.search(where, verdict.text)
    assert 12 <= int(re.search(r"regularly late to AllReduce, by (\d+)ms", text)[1]) <= 40

    (comm,) = report["communicators"]
    calls = 4 * (STEPS + WARM_STEPS)
    assert (comm["ranks"], comm["calls"], comm["bytes"]) == (4, calls, calls * CALL_BYTES)
    assert comm["collectives_compared"] == STEPS + WARM_STEPS
    assert comm["arrives_last"][0]["rank"] == 2 and comm["arrives_last"][0]["times"] >= STEPS * 3 / 4
    (step,) = (site for site in comm["sites"] if re.match(line_of("uneven", "/* each step */"), site["site"]))
    assert (step["op"], step["calls"]) == ("AllReduce", 4 * STEPS)
    assert 3 * STEPS * 0.010 < step["waited_seconds"] < 4 * report["seconds"]


@pytest.mark.parametrize("how", ["chain", pytest.param("unsynchronised", marks=pytest.mark.slow)])
def test_only_the_rank_that_loses_the_time_is_blamed(new_job, how):
    job, _ = run_uneven(new_job, how)
    assert blamed(stats(job, "--json")["findings"]) == [("straggler", "warning", [2])]


@pytest.mark.parametrize(
    "words",
    ["healthy", *(pytest.param(words, marks=pytest.mark.slow) for words in ("busy healthy", "rarely"))],
)
def test_an_even_job_is_not_blamed(new_job, words):
    job, verdict = run_uneven(new_job, *words.split())
    assert verdict.findings == []
    assert stats(job).startswith("no rank is regularly late\n")


def test_clocks_that_are_off_and_drift_are_aligned(tmp_path):
    """The hosts are up to 400 ms apart, and drift by up to 8 ms. Rank 21 makes its whole host late."""
    report = json.loads(ranktrace.output("stats", "--json", synthetic_traces(tmp_path, 40, 400, "late", 21)))
    assert blamed(report["findings"]) == [("straggler", "warning", [21])]
    assert "between train.py:90 and train.py:72: 50ms" in report["findings"][0]["evidence"][1]
    assert (report["clocks"]["count"], report["clocks"]["unaligned"]) == (5, 0)
    (world,) = (comm for comm in report["communicators"] if comm["ranks"] == 40)
    assert sum(last["times"] for last in world["arrives_last"] if 16 <= last["rank"] < 24) == 400
    assert world["arrives_last"][0]["mean_seconds"] == pytest.approx(0.020, abs=0.0005)


def test_among_many_ranks_chance_makes_no_straggler(tmp_path):
    """Each is late about every other step, so some are late three times in four."""
    traces = synthetic_traces(tmp_path, 400, 17, "even")
    assert ranktrace.output("stats", traces).startswith("no rank is regularly late\n")
