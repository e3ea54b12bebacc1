"""No secret is recorded, and none that an earlier release recorded is passed on."""

import os
import signal
import sys

import pytest

from harness import ranktrace
from harness.mock_jobs import records, run, with_mock
from harness.stored import stored
from harness.trace_bytes import hash_bytes, next_frame

SECRET = "open-sesame"
VARIABLE, LOOKED_UP, LOOKUP, STORE_SET, NCCL_WARNING = 4, 86, 85, 112, 124


def in_files(traces):
    """A ring is not compressed."""
    (ring,) = traces.glob("*.ring")
    return repr(records(traces)) + ring.read_text("latin-1")


def variables(traces):
    return {row["fields"]["name"]: row["fields"]["value"] for row in records(traces, "variable")}


def trace_with(folder, **env):
    assert run(folder, with_mock("work.c"), "simple", env=env).errors == ""
    return folder / "traces"


def diff(*folders):
    report = ranktrace("diff", "--json", *folders, status=(0, 1)).json()
    return [row["label"] for row in report["differences"]], report["not_compared"]


def test_ids_payloads_and_unknown_settings(tmp_path):
    env = dict.fromkeys(
        ["NCCL_PLUGIN_TOKEN", "NCCL_ALERT", "UCX_AUTH", "FI_CXI_AUTH_KEY", "UNLISTED"], SECRET
    )
    env |= {"NCCL_ALGO": "in-plain-sight", "NCCL_TOPO_FILE": f"ftp://me:{SECRET}@host/topo.xml"}
    outcome = run(tmp_path, with_mock("work.c"), "hold_a_secret", SECRET, env=env, first="ip link set lo up")
    assert outcome.status == -signal.SIGKILL
    seen = in_files(tmp_path / "traces")
    assert "in-plain-sight" in seen and "ftp://***@host/topo.xml" in seen
    assert SECRET not in seen


NAMES_SECRETS = f"""
import ctypes, os, socket, threading, time
def fetch():
    ctypes.CDLL(None).prctl(15, b"ftp://a:{SECRET}")
    time.sleep(100)
threading.Thread(target=fetch).start()
for host in ("alice:{SECRET}@data.invalid", "{SECRET}@git.invalid"):
    try:
        exec(compile("socket.getaddrinfo(host, 80)", os.environ["HUB_TOKEN"] + "/load.py", "exec"))
    except OSError:
        pass
os.mkfifo(path := "shard?signature={SECRET}")
threading.Thread(target=os.read, args=(os.open(path, os.O_RDWR), 1)).start()
time.sleep(1.5)
os.kill(os.getpid(), 9)
"""


def test_hosts_paths_and_thread_names(tmp_path):
    env = {"RANK": 0, "WORLD_SIZE": 1, "HUB_TOKEN": "made-up-token", "RANKTRACE_STALL_SECONDS": 0.2}
    assert run(tmp_path, sys.executable, "-c", NAMES_SECRETS, env=env).status == -signal.SIGKILL
    seen = in_files(tmp_path / "traces")
    for left in ("***@data.invalid", "***@git.invalid", "***/load.py", "ftp://***"):
        assert left in seen
    assert SECRET[:7] not in seen and "made-up-token" not in seen
    hashes = {row["fields"]["address_hash"] for row in records(tmp_path / "traces", "lookup-result")}
    assert {int(str(each), 0) % 2**64 for each in hashes} == {
        hash_bytes(LOOKUP, name) for name in (b"***@data.invalid", b"***@git.invalid")
    }


def test_withheld_values_can_be_compared_but_not_guessed(tmp_path):
    def trace(name, value, config):
        return trace_with(tmp_path / name, NCCL_PLUGIN_PIN=value, XDG_CONFIG_HOME=tmp_path / config)

    first, same, other = trace("a", 1234, "mine"), trace("b", 1234, "mine"), trace("c", 1235, "mine")
    guess = trace("d", 1234, "theirs")
    assert diff(first, same) == ([], [])
    assert diff(first, other) == (["NCCL_PLUGIN_PIN"], [])
    assert diff(first, guess) == ([], ["NCCL_PLUGIN_PIN"])
    digests = [variables(traces)["NCCL_PLUGIN_PIN"].split(":")[1] for traces in (first, guess)]
    assert digests[0] != digests[1]
    (key,) = (tmp_path / "mine/ranktrace").iterdir()
    assert key.stat().st_mode & 0o777 == 0o600


def test_no_key_is_made_without_need(tmp_path):
    env = {"NCCL_IB_PKEY": "0x8001", "NCCL_NEW_SWITCH": "1"}
    assert variables(trace_with(tmp_path, XDG_CONFIG_HOME=tmp_path / "config", **env)) == env
    assert not (tmp_path / "config").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_no_key_is_made_in_another_users_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    os.chown(home, 65534, 65534)
    traces = [
        trace_with(tmp_path / pin, NCCL_PLUGIN_PIN=pin, HOME=home, XDG_CONFIG_HOME="") for pin in ("12", "34")
    ]
    assert variables(traces[0]) == {"NCCL_PLUGIN_PIN": "withheld"}
    assert diff(*traces) == ([], ["NCCL_PLUGIN_PIN"])
    assert list(home.iterdir()) == []


def old_traces(folder, secret):
    """A stored hang, with records as the first release would have written them."""
    folder.mkdir()
    host = f"alice:{secret}@data.invalid".encode()
    for name, data in stored("absent").files().items():
        if name.endswith(".rtrace"):
            for kind, fields, texts in [
                (VARIABLE, [hash_bytes(0, b"NCCL_DSN") >> 1, 1], [b"NCCL_DSN", secret.encode()]),
                (LOOKED_UP, [hash_bytes(LOOKUP, host) >> 1, -2, 0, 1, 0], [host, b""]),
                (STORE_SET, [1, 0], [b"done/https://" + host]),
                (NCCL_WARNING, [0, 0, 0], [f"plugin: password={secret} refused".encode()]),
            ]:
                data += next_frame(data, kind, fields, texts)
            (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize(
    "secret", [SECRET, "4815162342", "model"]
)  # redaction keeps numbers and common words
def test_an_old_trace_passes_no_secret_on(tmp_path, secret):
    old, other = old_traces(tmp_path / "old", secret), old_traces(tmp_path / "other", "something-else")
    stored("absent").check(ranktrace.diagnose(old))
    assert diff(old, other)[0] == ["NCCL_DSN"]
    ranktrace("pack", "--redact", "-o", pack := tmp_path / "a.rtpack", old)
    for traces in (old, pack):
        assert variables(traces)["NCCL_DSN"].startswith("withheld ")
        for kind in ("lookup-result", "storeSet", "nccl-warning"):
            texts = [repr(row["fields"]) for row in records(traces, kind)]
            assert any("***" in text for text in texts) or (traces, kind) == (pack, "lookup-result")
            assert secret not in "".join(texts)
    assert records(old, "lookup-result") == records(other, "lookup-result")  # their hashes too
    for words in (["report", old], ["report", "--markdown", old], ["diff", "--all", old, other]):
        assert SECRET not in ranktrace(*words, status=int(words[0] == "diff")).stdout
