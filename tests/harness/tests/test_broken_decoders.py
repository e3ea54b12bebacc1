"""The harness's checks fail when the decoder crashes, prints nothing, or is wrong."""

import json

import pytest

from harness import RANKTRACE, Ranktrace, ranktrace
from harness.command import WrongStatus
from harness.invariants import check_advice_is_quoted, check_same_verdict
from harness.stored import TRACES, stored

CRASH = "kill -KILL $$"


def broken(script):
    """A decoder that first runs a shell script, in which $0 is the real one."""
    return Ranktrace(RANKTRACE).under("sh", "-c", f'{script}\nexec "$0" "$@"')


@pytest.mark.parametrize("script", [CRASH, "exit 1", "echo ERROR: AddressSanitizer >&2"])
def test_every_run_is_checked(script):
    with pytest.raises(WrongStatus):
        broken(script)("--version")


@pytest.mark.parametrize("check", [check_same_verdict, check_advice_is_quoted])
@pytest.mark.parametrize("command", ["pack", "diagnose", "*"])
@pytest.mark.parametrize("fault", [CRASH, "exit 2", "exit 0"])
def test_no_invariant_holds_of_nothing(check, command, fault):
    with pytest.raises((WrongStatus, AssertionError, json.JSONDecodeError)):
        check(stored("absent").path, decoder=broken(f"case $1 in {command}) {fault};; esac"))


def test_a_pack_of_another_job_is_noticed():
    decoder = broken(f"[ $1 != pack ] || set -- pack {stored('deadlock').path}")
    with pytest.raises(AssertionError, match="deadlock"):
        check_same_verdict(stored("absent").path, decoder=decoder)


def test_advice_without_quotes_is_noticed():
    path = TRACES / "v1-h200/endless-kernel.rtpack"
    assert check_advice_is_quoted(path, ranktrace) > 0
    decoder = broken("""[ $1 != diagnose ] || { "$0" "$@" | tr -d "'"; exit; }""")
    with pytest.raises(AssertionError, match="not quoted"):
        check_advice_is_quoted(path, decoder)


def test_polling_does_not_pass_over_a_crash(new_job):
    job, decoders = new_job(nccl=None), iter([broken(CRASH), ranktrace])
    with pytest.raises(WrongStatus):
        job.wait_verdict(lambda _: None, ask=lambda: next(decoders).diagnose(stored("absent").path))
