"""For a failure that leaves other ranks waiting."""


def expect_failure(job, code, suspects, **details):
    """Requires the verdict of the live job, and again once it is killed.

    A failure is reported at once, so the rows of the other ranks may still change in between."""

    def check(verdict):
        verdict.check_fault(code, suspects, state="failed", **details)

    job.wait_verdict(check)
    job.kill()
    with job.explained():
        check(job.diagnose())
