"""The decoder takes what people really bring. Each test runs on the plain build and under the sanitizers."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import subprocess
import tarfile
import zipfile

import pytest

from harness import ANY_VERDICT, Ranktrace, ranktrace
from harness.stored import TRACES, Stored, sanitized_build, stored
from harness.trace_bytes import FRAME_HEADER_BYTES, HEADER_BYTES, checksum, frames, next_frame, with_header

MINUTE = 60 * 10**9
HOSTILE = b"\x1b[2J\x07\n\xff\xe2\x80\xae'$(x)<b>"
ALL_STORED = sorted([*TRACES.glob("v*/*.tar.gz"), *TRACES.glob("v*/*.rtpack")])


@pytest.fixture(params=["plain", pytest.param("sanitized", marks=pytest.mark.slow)])
def decoder(request):
    return ranktrace if request.param == "plain" else Ranktrace(sanitized_build() / "ranktrace")


class Sample:
    """A stored job's files, by name."""

    def __init__(self, name, rings=False):
        self.check = stored(name).check
        self.files = {n: data for n, data in stored(name).files().items() if rings or n.endswith(".rtrace")}
        rows = ranktrace.diagnose(stored(name).path).ranks
        self.of_rank = {rank: f"{row['process']}.rtrace" for rank, row in rows.items()}


@pytest.fixture
def absent():
    """Ranks 0 and 1 wait for rank 2."""
    return Sample("absent")


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tar(files):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def spots(verdict):
    return "\n".join(verdict.coverage["blind_spots"])


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


# ---- The stored traces ----


@pytest.mark.parametrize("path", ALL_STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_stored_traces_keep_their_verdicts(decoder, path):
    Stored(path).check(verdict := decoder.diagnose(path))
    assert verdict.coverage["records_lost"] == 0


@pytest.mark.parametrize("name", ["healthy", "crash", "torch"])
def test_stored_traces_keep_their_records(decoder, name):
    for path in TRACES.glob(f"v*/{name}.tar.gz"):
        assert len(decoder.dump(path)) == json.loads(path.with_name("records.json").read_text())[name]


# ---- Folders and archives ----


def test_a_messy_folder(decoder, tmp_path, absent):
    files = {f"node {i}/deep/é 'x'/{name}": data for i, (name, data) in enumerate(absent.files.items())}
    files |= {f"backup/{name} (1)": data for name, data in absent.files.items()}
    files |= {f"earlier copy/{name}": data[: len(data) // 2] for name, data in absent.files.items()}
    files |= {"train.log": b"loss 1\n", "empty": b"", "model.pt": b"PK\3\4", "._a.rtrace": b"\0\5\26\7"}
    write(tmp_path, files | {"logs.tar": tar({"a.log": b"x"})})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("nowhere")
    absent.check(verdict := decoder.diagnose(tmp_path, tmp_path / "backup"))
    assert str(tmp_path) not in spots(verdict)
    assert len(decoder.dump(tmp_path)) == len(decoder.dump(tmp_path / "backup"))


WRAPPERS = {
    "a.tar": tar,
    "a.tgz": lambda files: gzip.compress(tar(files), 1),
    "a.tar.xz": lambda files: lzma.compress(tar(files), preset=0),
    "a.tar.bz2": lambda files: bz2.compress(tar(files)),
    "a.tar.zst": lambda files: subprocess.check_output(["zstd", "-c"], input=tar(files)),
    "a.ZIP": lambda files: zipped({f"träces/a b/{name}": data for name, data in files.items()}),
    "nested.zip": lambda files: zipped({f"{n}.tgz": gzip.compress(tar({n: d}), 1) for n, d in files.items()}),
    "each.tar": lambda files: tar({f"../../{n}.gz": gzip.compress(d, 1) for n, d in files.items()}),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_an_archive_is_read_as_its_folder_is(decoder, tmp_path, name):
    files = Sample("absent", rings=True).files
    expected = decoder("diagnose", "--json", write(tmp_path / "plain", files), status=1).stdout
    data = WRAPPERS[name](files | {"notes.txt": b"hello"})
    write(tmp_path, {f"a/b/{name}": data, "no suffix": data})
    before = set(tmp_path.rglob("*"))
    for path in (tmp_path / "a", tmp_path / "no suffix", "-"):
        result = decoder("diagnose", "--json", path, stdin=data if path == "-" else b"", status=1)
        assert (result.stdout, result.stderr) == (expected, "")
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["a.tar", "a.ZIP"])
def test_an_archive_that_is_cut_short_gives_what_it_has(decoder, tmp_path, absent, name):
    data = WRAPPERS[name](absent.files | {"noise": os.urandom(200_000)})
    write(tmp_path, {name: data[:-100_000]})
    absent.check(verdict := decoder.diagnose(tmp_path / name))
    assert re.search(f"{name}.*cannot be read to its end", spots(verdict))


def test_two_runs_in_one_folder(decoder, tmp_path, absent):
    write(tmp_path, absent.files | Sample("healthy").files)
    runs = {run["state"]: run["id"] for run in decoder.diagnose(tmp_path).report["runs"]}
    assert sorted(runs) == ["hung", "ok"]
    absent.check(decoder.diagnose("--run", runs["hung"], tmp_path))
    decoder.diagnose("--run", runs["ok"], tmp_path).check_healthy(3)


@pytest.mark.parametrize("name", ["absent", "deadlock", "crash"])
@pytest.mark.parametrize("step_ns", [7 * MINUTE, -7 * MINUTE])
def test_containers_with_one_pid_and_name_and_clocks_minutes_apart(decoder, tmp_path, name, step_ns):
    sample = Sample(name)
    for rank, file in sample.of_rank.items():
        data = with_header(sample.files[file], rank * step_ns, pid=1, host=b"pod", boot_id=b"boot %d" % rank)
        write(tmp_path, {f"{rank}/pod-1.rtrace": data})
    verdict, expected = decoder.diagnose(tmp_path), stored(name).expected
    verdict.check_fault(expected["code"], expected["suspects"], waiting=expected["waiting"])
    assert len(verdict.report["runs"]) == 1


# ---- Damage ----


def test_a_damaged_frame_costs_only_itself(decoder, tmp_path):
    sample = Sample("rotated")
    name = sample.of_rank[0].replace(".rtrace", ".old.rtrace")
    start, end = list(frames(sample.files[name]))[1]
    write(tmp_path, sample.files | {name: flipped(sample.files[name], (start + end) // 2)})
    sample.check(verdict := decoder.diagnose("--full-history", tmp_path))
    assert f"{name}: a frame is damaged" in spots(verdict)
    assert verdict.coverage["records_lost"] > 0


def test_two_damaged_copies_make_a_whole_one(decoder, tmp_path, absent):
    data = absent.files[name := absent.of_rank[0]]
    first, *_, last = (start + FRAME_HEADER_BYTES + 20 for start, _ in frames(data))
    write(tmp_path, absent.files | {name: flipped(data, first), f"copy/{name}": flipped(data, last)})
    absent.check(verdict := decoder.diagnose(tmp_path))
    assert verdict.coverage["records_lost"] == 0


@pytest.mark.parametrize("damage", [lambda data, at: data[:at], flipped], ids=["cut", "flipped"])
def test_damage_is_named_and_blames_no_one_with_confidence(decoder, tmp_path, absent, damage):
    data = absent.files[name := absent.of_rank[0]]
    for start, end in list(frames(data))[:6]:
        verdict = decoder.diagnose(write(tmp_path, absent.files | {name: damage(data, (start + end) // 2)}))
        assert name in spots(verdict)
        assert [e for e in verdict.errors if e["suspects"] != [2] and e["certainty"] != "possible"] == []


def check_doubts(verdict, expected):
    """Nothing is certain, and whatever misses the planted fault is merely possible."""
    for error in verdict.errors:
        hits = error["code"] == expected.get("code") and set(expected["suspects"]) <= set(error["suspects"])
        assert error["certainty"] in (("likely", "possible") if hits else ("possible",)), verdict.text


@pytest.mark.parametrize("rings", [False, True], ids=["alone", "with-rings"])
@pytest.mark.parametrize("job", ["healthy", "absent", "mismatch", "deadlock", "crash", "torch"])
def test_a_cut_between_two_frames_is_named_and_blames_no_one_with_confidence(tmp_path, job, rings):
    sample = Sample(job, rings)
    write(tmp_path, sample.files)
    for name in sample.of_rank.values():
        data = sample.files[name]
        for start, _ in list(frames(data))[: int.from_bytes(data[240:248], "little")]:
            verdict = ranktrace.diagnose(write(tmp_path, {name: data[:start]}))
            assert f"{name}: it is cut short" in spots(verdict)
            check_doubts(verdict, stored(job).expected)
        write(tmp_path, {name: data})


def test_an_older_generation_without_the_newer(decoder, tmp_path):
    sample = Sample("rotated")
    del sample.files[sample.of_rank[0]]
    verdict = decoder.diagnose(write(tmp_path, sample.files))
    assert ".old.rtrace: the file that follows it is missing" in spots(verdict)
    check_doubts(verdict, stored("rotated").expected)


def test_a_copy_of_a_growing_file_is_not_damaged(decoder, tmp_path, absent):
    files = {name: data + next_frame(data, 6, [99, 0], [b"x"])[:-5] for name, data in absent.files.items()}
    absent.check(verdict := decoder.diagnose(write(tmp_path, files)))
    assert (verdict.coverage["records_lost"], verdict.errors[0]["certainty"]) == (0, "certain")


def test_a_ring_does_not_hide_that_its_file_is_cut_short_or_missing(decoder, tmp_path):
    sample = Sample("absent", rings=True)
    data = sample.files[name := sample.of_rank[0]]
    write(tmp_path, sample.files | {name: data[: HEADER_BYTES + 100]})
    assert f"{name}: it is cut short" in spots(decoder.diagnose(tmp_path))
    (tmp_path / name).unlink()
    assert ".rtrace file is missing" in decoder("dump", tmp_path).stderr


def test_unknown_kinds_and_fields_are_passed_over(decoder, tmp_path, absent):
    data = absent.files[name := absent.of_rank[0]]
    data += next_frame(data, 3000, [-1, 2], [b"new"])
    data += next_frame(data, 34, [7, 8], [b"uuid", b"bus", b"new"])
    absent.check(decoder.diagnose(write(tmp_path, absent.files | {name: data})))
    unknown, longer = decoder.dump(tmp_path / name)[-2:]
    assert (unknown["kind"], unknown["fields"]) == ("kind-3000", {"more": [-1, 2, "new"]})
    assert longer["fields"] == {"device": 7, "uuid": "uuid", "bus": "bus", "more": [8, "new"]}


def declared_tar(name, size, data):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT) + data.ljust(8192, b"\0")


def nested(data, depth):
    return nested(tar({"x.tar": data}), depth - 1) if depth else data


REFUSALS = {
    "empty.rtrace": (lambda trace: b"", "empty"),
    "text.rtrace": (lambda trace: b"hello" * 99, "not a ranktrace file"),
    "short.rtrace": (lambda trace: trace[:100], "cut short"),
    "header.rtrace": (lambda trace: flipped(trace, 30), "header is damaged"),
    "newer.rtrace": (lambda trace: trace[:16] + b"\x63" + trace[17:], r"version 99.*version \d\b"),
    "a.7z": (lambda trace: b"7z\xbc\xaf\x27\x1c", "tar or zip"),
    "bad.tgz": (lambda trace: b"\x1f\x8b\x08\0\0\0\0\0\0\3" + b"\xff" * 99, "cannot be read"),
    "deep.tar": (lambda trace: nested(tar({"a.rtrace": trace}), 4), "nested more than 4 deep"),
    "layers.gz": (lambda trace: gzip.compress(gzip.compress(gzip.compress(trace))), "more than 2 times"),
    "huge.tar": (lambda trace: declared_tar("a.rtrace", 2**30 + 1, trace), "larger than 1 GiB"),
    "bomb.tgz": (lambda trace: gzip.compress(declared_tar("zeros", 2**40, b"")), "more than 256 GiB"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(decoder, tmp_path, absent, name):
    make, cause = REFUSALS[name]
    write(tmp_path, {name: make(absent.files[absent.of_rank[0]])})
    assert re.search(f"{name}.*{cause}", decoder.refusal("diagnose", tmp_path / name))


def test_what_is_no_file_or_lies_too_deep(decoder, tmp_path, absent):
    os.mkfifo(tmp_path / "pipe.rtrace")
    write(tmp_path.joinpath(*"d" * 65), absent.files)
    message = decoder.refusal("diagnose", tmp_path)
    assert "pipe.rtrace: it is not a regular file" in message
    assert "/d: folders are nested more than 64 deep" in message
    absent.check(decoder.diagnose(tmp_path / "d"))


def test_text_stays_text(decoder, tmp_path, absent):
    for name, data in absent.files.items():
        data += next_frame(data, 6, [2, 0], [HOSTILE])
        write(tmp_path, {name: with_header(data, host=HOSTILE)})
    write(tmp_path, {os.fsdecode(HOSTILE) + ".rtrace": b"junk"})
    for words in (["diagnose", "--all", "--stacks"], ["diagnose", "--json"], ["dump"], ["dump", "--json"]):
        result = decoder(*words, tmp_path, status=int(words[0] == "diagnose"))
        assert "x1b[2J" in result.stdout and "x1b[2J" in result.stderr
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()


# ---- Packs ----


def pack(decoder, *arguments):
    return decoder("pack", *arguments).data


@pytest.mark.parametrize("name", ["healthy", "mismatch", "crash", "rotated", "torch"])
@pytest.mark.parametrize("options", [[], ["--tail"]], ids=["whole", "tail"])
def test_a_pack_and_a_pack_of_it_give_the_same_verdict(decoder, tmp_path, name, options):
    expected = decoder("diagnose", "--json", source := stored(name).path, status=ANY_VERDICT)
    for path in (paths := [tmp_path / "first.rtpack", tmp_path / "second.rtpack"]):
        assert pack(decoder, *options, "-o", path, source) == b""
        assert decoder("diagnose", "--json", source := path, status=expected.status).data == expected.data
    assert {file: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == dict.fromkeys(paths, 0o600)


def test_what_only_a_ring_holds_survives_an_archive_and_a_pack(decoder, tmp_path):
    sample = Sample("absent", rings=True)
    name = sample.of_rank[0]
    ring = bytearray(sample.files[ring_name := name.replace(".rtrace", ".ring")])
    for chunk in range(int.from_bytes(ring[248:252], "little")):
        ring[4096 + 64 * chunk + 8 : 4096 + 64 * chunk + 16] = bytes(8)  # nothing was packed
    ring[232:240] = bytes(8)
    ring[244:248] = checksum(ring[192:244])
    files = {name: with_header(sample.files[name][:HEADER_BYTES], last_frame=0), ring_name: bytes(ring)}
    write(tmp_path, {"a.tar": tar(files), "a.rtpack": pack(decoder, write(tmp_path / "in", files))})
    plain, *others = (
        [(row["kind"], row["fields"]) for row in decoder.dump(tmp_path / path)]
        for path in ("in", "a.tar", "a.rtpack")
    )
    assert plain and others == [plain, plain]


def test_a_tail_is_small(decoder):
    path = stored("rotated").path
    assert len(pack(decoder, "--tail", path)) < 3 * 7000


def test_a_tail_of_a_tail_loses_no_operation(decoder):
    once = pack(decoder, "--tail", stored("rotated").path)
    twice = decoder("pack", "--tail", "-", stdin=once).data
    first, second = (decoder("dump", "-", stdin=data).stdout.count("ncclAllReduce") for data in (once, twice))
    assert first == second >= 3 * 256


def test_packs_joined_by_a_chatty_shell_and_beside_their_traces(decoder, tmp_path, absent):
    write(tmp_path, absent.files)
    joined = b"".join(b"Welcome!\n" + pack(decoder, "--tail", tmp_path / name) for name in absent.files)
    absent.check(verdict := decoder.diagnose("-", stdin=joined))
    assert "standard input" not in spots(verdict)
    records = len(decoder.dump(tmp_path))
    assert len(decoder.dump(write(tmp_path, {"node.out": joined}))) == records


def test_a_pack_that_is_cut_short_does_not_swallow_the_next(decoder, tmp_path, absent):
    write(tmp_path / "in", absent.files)
    first, *others = (pack(decoder, tmp_path / "in" / absent.of_rank[rank]) for rank in range(3))
    write(tmp_path, {"cut.rtpack": first[:-10] + b"".join(others)})
    verdict = decoder.diagnose(tmp_path / "cut.rtpack")
    verdict.check_fault("rank-absent", [2], waiting={"AllReduce": [0, 1]})
    assert f"cut.rtpack: it is damaged or cut short at byte {len(first) - 10}" in spots(verdict)


@pytest.mark.parametrize("options", [[], ["--tail"]], ids=["whole", "tail"])
@pytest.mark.parametrize("damage", [lambda data, at: data[:at], flipped], ids=["cut", "flipped"])
def test_a_pack_does_not_hide_damage(decoder, tmp_path, absent, damage, options):
    data = absent.files[name := absent.of_rank[0]]
    write(tmp_path, absent.files | {name: damage(data, HEADER_BYTES + 100)})
    verdict = decoder.diagnose("-", stdin=pack(decoder, *options, tmp_path))
    assert verdict.coverage["records_lost"] > 0
    assert verdict.gist() == decoder.diagnose(tmp_path).gist()


def test_a_pack_that_cannot_be_written(decoder, tmp_path):
    output = tmp_path / "missing/job.rtpack"
    complaint = decoder.refusal("pack", "-o", output, stored("absent").path)
    assert f"cannot write {output}: No such file" in complaint
