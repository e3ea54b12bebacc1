"""Stalls between hosts. Each host is a network and UTS namespace inside the job's own machine."""

import pytest

from harness import wait_until

NAMES = ["node-a", "node-b", "node-c", "node-d"]


class Cluster:
    """Hosts on one bridge, with one rank each. Host i has the address 10.77.0.i+1."""

    def __init__(self, job, size):
        self.job, self.holders = job, []
        self.shell("ip link add switch type bridge && ip link set switch up")
        for index, name in enumerate(NAMES[:size]):
            hold = f"hostname {name} && touch made.{name} && exec sleep infinity"
            self.holders.append(
                job.spawn(["unshare", "--net", "--uts", "sh", "-c", hold], {}, job.log, job.log)
            )
            wait_until((job.folder / f"made.{name}").exists, name)
            self.shell(
                f"ip link add port{index} type veth peer name eth0 netns {self.holders[-1].pid} && "
                f"ip link set port{index} master switch up"
            )
            self.shell(
                f"ip link set lo up && ip address add 10.77.0.{index + 1}/24 dev eth0 && ip link set eth0 up",
                index,
            )

    def enter(self, index):
        return ["nsenter", "--net", "--uts", "--target", self.holders[index].pid]

    def shell(self, script, index=None):
        prefix = [] if index is None else self.enter(index)
        result = self.job.run(*prefix, "sh", "-c", f"PATH=$PATH:/usr/sbin:/sbin; {script}")
        assert result.returncode == 0, result.stderr

    def start(self, *words, env=None):
        size = len(self.holders)
        for rank in range(size):
            own = {"NCCL_SOCKET_IFNAME": "eth0", "NCCL_RAS_ENABLE": "0", **(env or {}).get(rank, {})}
            command = [*self.enter(rank), self.job.build("hosts"), "hosts", *words]
            self.job.start_ranks(size, *command, only=[rank], env=own, tracer="preload")
        self.job.wait_ready(size)

    def drop(self, at, source="10.77.0.0/24"):
        """Host `at` silently drops what comes from `source`."""
        chain = f"chain in {{ type filter hook input priority 0; ip saddr {source} drop; }}"
        self.shell(f"echo 'table ip cut {{ {chain}; }}' | nft -f -", at)

    def go(self):
        (self.job.folder / "go").touch()


# The simulated kernels use no socket. So the job writes to NCCL's sockets itself, and a frozen GPU
# stands in for the kernel that waits for that data.
FROZEN = {"SIMGPU_FREEZE": "0:4"}


def stalled(new_job, size):
    cluster = Cluster(new_job(private=True, stall=2, env=FROZEN), size)
    cluster.start("traffic", "ahead")
    return cluster


def test_a_link_that_drops_packets_is_named(new_job):
    cluster = stalled(new_job, 4)
    cluster.drop(2, "10.77.0.2")
    cluster.go()
    cluster.job.expect_hang(
        "transport-stall", [1, 2], mention=["node-b", "node-c", r"10\.77\.0\.3", "retransmi"]
    )


@pytest.mark.slow
def test_a_host_that_is_cut_off_is_named(new_job):
    cluster = stalled(new_job, 4)
    cluster.drop(2)
    cluster.go()
    cluster.job.expect_hang("transport-stall", [2], mention=["node-c", "retransmi"])


@pytest.mark.slow
def test_working_links_are_not_blamed(new_job):
    cluster = stalled(new_job, 3)
    cluster.go()
    cluster.job.expect_hang(
        "transport-stall",
        [],
        mention=["NET/Socket between hosts", "RANKTRACE_MARKERS=1"],
        never=["retransmi"],
    )
