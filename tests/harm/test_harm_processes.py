"""Forks, threads, signals, descriptors and namespaces are as they would be untraced."""

import signal

import pytest

from harness import ranktrace
from harness.mock_jobs import DONE, Outcome, counts, records, run, run_both_ways, with_mock


def scenario(folder, *words, **options):
    return run_both_ways(folder, with_mock("processes.c"), *words, **options)


@pytest.mark.parametrize(
    ("words", "reduced"),
    [
        ("raw_fork", [1, 2]),
        ("vforks", [1, 2]),
        ("no_descriptor_is_free", [1]),
        ("a_closed_pipe_ends", [1]),
        ("a_socket_earns_no_thread", []),
        ("a_rank_changes_namespaces", [1, 2]),
        ("the_main_thread_ends_first", [1]),
        ("the_main_thread_ends_first after_joining", [1]),
        ("a_forking_thread_returns", [1]),
        ("cancellation", [1, 2]),
        ("a_blocked_signal_stays_pending", []),
        ("signals_stay_cheap", []),
        ("a_handler_jumps_out_of_the_first_call", [1]),
        ("fork_while_the_loader_is_visited", []),
    ],
)
def test_a_scenario_goes_the_same_way_and_is_recorded(tmp_path, words, reduced):
    assert scenario(tmp_path, *words.split(), env={"RANKTRACE_STALL_SECONDS": 0.4}) == DONE
    assert counts(tmp_path / "traces") == reduced


def test_each_child_of_a_threaded_process_has_its_own_trace(tmp_path):
    assert scenario(tmp_path, "fork_among_threads") == DONE
    operations = records(tmp_path / "traces", "ncclAllReduce")
    children = [record["process"] for record in operations if record["fields"]["count"] == 77]
    assert len(children) == len(set(children)) == 40
    assert len({record["process"] for record in operations}) == 41


def test_a_raw_child_does_not_write_into_its_parents_ring(tmp_path):
    assert scenario(tmp_path, "raw_fork") == DONE
    (bind,) = records(tmp_path / "traces", "bind")
    assert bind["process"] not in {row["process"] for row in records(tmp_path / "traces", "ncclAllReduce")}


def test_spawn_and_exec_pass_nothing_of_ours_on(tmp_path):
    lines = "descriptors 4, blocked 0, ignored 0\ndone\ndescriptors 4, blocked 0, ignored 1\ndone\n"
    assert scenario(tmp_path, "spawn_and_exec") == Outcome(0, lines, "")
    assert counts(tmp_path / "traces") == [1, 2, 2]


def test_the_job_may_take_over_every_descriptor(tmp_path):
    small = {"RANKTRACE_RING_MB": 0.25, "RANKTRACE_STALL_SECONDS": 0.1}
    assert scenario(tmp_path, "descriptors_are_taken_over", env=small) == DONE
    verdict = ranktrace.diagnose(tmp_path / "traces")
    assert (verdict.ranks[0]["operations"], verdict.coverage["records_lost"]) == (60000, 0)


def test_idle_threads_do_not_use_up_the_ring(tmp_path):
    assert scenario(tmp_path, "more_idle_threads_than_chunks", env={"RANKTRACE_RING_MB": 0.25}) == DONE
    assert len(counts(tmp_path / "traces")) == 200
    assert len(records(tmp_path / "traces", "cudaStreamSynchronize")) == 400


@pytest.mark.parametrize(
    ("name", "status"), [("a_small_thread_stack", 7), ("exit_from_a_small_signal_stack", signal.SIGTERM)]
)
def test_a_small_stack_is_enough(tmp_path, name, status):
    assert scenario(tmp_path, name) == Outcome(status, "", "")
    assert [record["fields"]["status"] for record in records(tmp_path / "traces", "exit")] == [status]


def test_an_ordinary_program_gets_no_file(tmp_path):
    assert run(tmp_path, "sh", "-c", "ls / | wc -l >/dev/null; exit 3") == Outcome(3, "", "")
    assert list(tmp_path.iterdir()) == []
