# A rank waits for ever for an answer from a child that was killed.
# ranks: 2
# outcome: hang
# codes: rank-absent
# suspects: 1
# waiting: AllReduce 0
# mention: its child \d+ was killed by SIGKILL
import subprocess

from job import *

start()
if rank == 1:
    answers, _ = os.pipe()
    child = subprocess.Popen(["sleep", "3600"])
    child.kill()
    os.read(answers, 1)  # reported
steps(1)
