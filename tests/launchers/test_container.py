"""`run` inside what a container runtime makes: an overlay as the root, with volumes mounted into it."""

import os
import signal

import pytest
from launcher_jobs import JOBS, traced

ENTER = """
mkdir -p layers volume kubernetes.io~empty-dir/scratch
mount -t tmpfs tmpfs layers
mkdir layers/upper layers/work layers/root
root=$PWD/layers/root
mount -t overlay overlay -o "lowerdir=/,upperdir=$PWD/layers/upper,workdir=$PWD/layers/work" "$root"
bind() { mkdir -p "$root$2" && mount --rbind "$1" "$root$2"; }
for folder in /proc /dev /usr $KEPT; do bind "$folder" "$folder"; done
bind volume /box/volume
bind kubernetes.io~empty-dir/scratch /box/scratch
mkdir "$root/box/memory" && mount -t tmpfs tmpfs "$root/box/memory"
exec chroot "$root" env -C /box/volume -u LD_PRELOAD "$@"
"""


@pytest.mark.parametrize(
    ("folder", "place"),
    [
        ("/box/traces", "the container's own filesystem"),
        ("/box/memory/traces", "the container's memory"),
        ("/box/scratch/traces", "an emptyDir volume"),
        ("/box/volume/traces", None),
    ],
)
def test_a_folder_that_will_vanish_gets_one_warning(new_job, folder, place):
    job = new_job(nccl=None, private=True)
    if os.geteuid() or job.run("stat", "-f", "-c%T", ".").stdout == "tmpfs\n":
        pytest.skip("needs root, and a test folder on a disk")
    program = job.build(JOBS / "idle.c", link=False)
    two_ranks = 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 "$@" & done; wait'
    command = ["sh", "-c", two_ranks, "sh", *traced(folder), program]
    kept = {"KEPT": str(command[4].parent), "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    job.start("unshare", "--mount", "sh", "-ec", ENTER, "sh", *command, env=kept, tracer=None)
    job.wait_for(lambda: len(list(job.folder.glob("volume/ready.*"))) == 2, "two ranks")
    if place:
        job.wait_output("will vanish")
    for ready in job.folder.glob("volume/ready.*"):
        job.machine.call("send", int(ready.read_text()), signal.SIGKILL)
    job.wait_end()
    warnings = [line for line in job.output.splitlines() if "vanish" in line]
    assert [f"{folder} seems to be in {place}" in line for line in warnings] == [True] * bool(place)
    assert "[rank-killed]" in job.output
