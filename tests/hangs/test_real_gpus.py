"""The C jobs on real hardware: scripts/test --gpu."""

import pytest
from faults import FAULTS

from harness import NCCLS
from harness.machine import need_gpus

pytestmark = pytest.mark.gpu

NCCL = NCCLS[-1]
# The others are planted in the simulator.
PORTABLE = [fault for fault in FAULTS if not fault.env]
each_fault = pytest.mark.parametrize("fault", PORTABLE, ids=lambda fault: fault.name)


def real_job(new_job, fault):
    # Ranks that share a GPU pose as different hosts, and a teardown waits only within a host.
    if fault.processes or fault.command == "teardown asleep":
        need_gpus(fault.ranks)
    return new_job(nccl=NCCL, real_gpus=True, stall=5)


@each_fault
def test_fault(new_job, fault):
    job = real_job(new_job, fault)
    if fault.code != "collective-mismatch":
        return fault.check(job)
    fault.start(job)  # on a GPU it may then hang, finish or fail
    job.wait_ready(fault.ranks)
    job.wait_verdict(lambda verdict: verdict.check_fault(fault.code, fault.suspects, mention=fault.mention))


@each_fault
def test_healthy_twin(new_job, fault):
    job = real_job(new_job, fault)
    fault.start(job, healthy=True)
    job.expect_healthy(fault.ranks)
