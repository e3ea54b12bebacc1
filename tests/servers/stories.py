"""What may befall a server, and the verdicts that are right then. Each takes a running Server."""

import signal
import time


def check_well(server):
    """For longer than the stall time, and than `run` takes to notice."""
    deadline = time.monotonic() + server.stall + 2
    while time.monotonic() < deadline:
        verdict = server.job.diagnose()
        with server.job.explained():
            assert (verdict.state, verdict.errors) == ("running", [])
        time.sleep(0.5)
    assert server.ranks_in(verdict) == server.pids
    return verdict


def check_named(server, verdict, code, worker, state, kind):
    assert len(verdict.errors) == 1
    error = verdict.errors[0]
    pids = {process["id"]: process["pid"] for process in verdict.report["processes"]}
    assert (verdict.state, error["code"], error["details"]["kind"]) == (state, code, kind)
    assert [pids[each] for each in error["processes"]] == [server.job.rank_process(worker).pid]
    assert server.ranks_in(verdict) == server.pids


def check_stopped(server, worker):
    return lambda verdict: check_named(server, verdict, "rank-absent", worker, "hung", "stopped")


def rests_and_serves(server):
    said = server.job.output.count("ranktrace:")
    server.ask()
    check_well(server).check_text(never=["<string>"])
    server.keep_busy()
    check_well(server)
    assert server.job.output.count("ranktrace:") == said


def is_shut_down(server, by_terminal=False):
    said = server.job.output.count("ranktrace:")
    if by_terminal:
        server.signal_all(signal.SIGINT)
    else:
        server.run.send_signal(signal.SIGTERM)
    assert server.job.wait_end() == [0]
    for elsewhere in (False, True):
        verdict = server.job.diagnose(elsewhere=elsewhere)
        with server.job.explained():
            assert (verdict.state, verdict.findings) == ("ok", [])
    assert server.ranks_in(verdict) == server.pids
    assert server.job.output.count("ranktrace:") == said


def has_a_worker_stopped(server, worker):
    job, said = server.job, server.job.output.count("ranktrace: hung")
    job.rank_process(worker).send_signal(signal.SIGSTOP)
    job.wait_verdict(check_stopped(server, worker))
    job.wait_for(lambda: job.output.count("ranktrace: hung") > said, "a verdict from `run`")
    assert f"kill -CONT {job.rank_process(worker).pid}\n" in job.output.rpartition("ranktrace: hung")[2]


def has_it_resumed(server, worker):
    job, said = server.job, server.job.output.count("has moved on")
    job.rank_process(worker).send_signal(signal.SIGCONT)
    job.wait_for(lambda: job.output.count("has moved on") > said, "the end of the hang")
    check_well(server)


def is_ended_meanwhile(server, worker):
    server.run.send_signal(signal.SIGTERM)
    server.job.wait_end()
    with server.job.explained():
        check_stopped(server, worker)(server.job.diagnose())


def gives_up_on_it(server, worker):
    """A request comes, and the engine's own timeout then ends the server."""
    server.send()
    server.job.wait_end()
    with server.job.explained():
        check_stopped(server, worker)(server.job.diagnose())
        assert "ranktrace: failed" not in server.job.output


def has_a_worker_killed(server, worker, number=signal.SIGKILL):
    def check(verdict):
        check_named(server, verdict, "rank-killed", worker, "failed", "signal")

    server.job.rank_process(worker).send_signal(number)
    server.job.wait_verdict(check)
    server.job.wait_end()
    with server.job.explained():
        check(verdict := server.job.diagnose())
        assert f"ranktrace: failed: {verdict.errors[0]['summary']}" in " ".join(server.job.output.split())
    server.job.accept(verdict)
