"""Errors from CUDA and NCCL, and the libc calls beneath them."""

import pytest

from harness import DEPS, LIBRARY, NCCLS, line_of

OWN_SEGMENTS = {"NCCL_CUMEM_HOST_ENABLE": "0"}
SEGMENT = r"fallocate on /dev/shm/nccl-\w+ for [\d.]+ MiB .* failed in thread \d+: .*ENOSPC"


def start(job, *arguments, **options):
    return job.start_ranks(3, job.build("death"), *arguments, **options)


@pytest.mark.parametrize("then", ["stuck", "exits"])
def test_out_of_gpu_memory(new_job, then):
    job = new_job()
    start(job, "oom", then)
    mention = ["out of GPU memory", "cudaMalloc of 1 TiB", line_of("death", "the allocation")]
    job.expect_failure("cuda-error", [1], waiting={"AllReduce": [0, 2]}, mention=mention)


def test_an_error_that_was_got_over_is_not_the_cause_of_a_later_hang(new_job):
    job = new_job()
    start(job, "recover", "wait")
    job.expect_hang("rank-absent", [1], never=["out of", "ncclInvalidArgument"])


def test_a_sticky_error(new_job):
    job = new_job(env={"SIMGPU_LOST": "1:4"})
    start(job, "healthy")
    # The GPU is lost just after an operation ends, so either the wait or the next NCCL call meets the error.
    job.expect_failure("cuda-error", [1], mention=["cudaErrorLaunchFailure|launch failure", "xid"])


@pytest.mark.parametrize(
    ("number", "mention"),
    [(721, "tensor memory"), (810, "MPS server"), (911, "device outside CUDA")],
)
def test_a_rarer_sticky_error_ends_a_rank_that_lives_on(new_job, number, mention):
    job = new_job(env={"SIMGPU_LOST": f"1:4:{number}"})
    job.start_ranks(3, job.build("sticky"))
    job.expect_failure("cuda-error", [1], mention=[f"CUDA error {number}", mention])
    assert job.diagnose().findings[0]["certainty"] == "certain"


def test_no_device(new_job):
    job = new_job(env={"CUDA_VISIBLE_DEVICES": ""})
    job.start_ranks(1, job.build("no_gpu"))
    job.expect_ended("cuda-error", [0], mention=["no GPU is visible", "CUDA_VISIBLE_DEVICES was ''"])


def test_a_program_that_does_without_a_gpu(new_job):
    job = new_job(env={"CUDA_VISIBLE_DEVICES": ""})
    job.start_ranks(1, job.build("no_gpu"), "fall-back")
    assert job.wait_end() == [0]
    assert not job.diagnose().errors


def test_a_driver_that_is_too_old_for_the_real_runtime(new_job):
    job = new_job()
    (job.folder / "libcuda.so.1").symlink_to(job.build("old_driver", ["-shared", "-fPIC"], link=False))
    path = f"{job.folder}:{DEPS}/cuda/lib64:{DEPS}/nccl-{job.nccl}/nvidia/nccl/lib"
    unsimulated = ["env", f"LD_PRELOAD={LIBRARY}", f"LD_LIBRARY_PATH={path}"]
    job.start_ranks(1, *unsimulated, job.build("no_gpu"))
    job.expect_ended("cuda-error", [0], mention=["cudaErrorInsufficientDriver", r"supports CUDA 11\.4"])


@pytest.mark.parametrize("nccl", NCCLS)
def test_a_warning_is_quoted_and_the_output_is_unchanged(new_job, nccl):
    job = new_job(nccl=nccl)
    processes = start(job, "invalid", tracer="preload")
    assert processes[1].wait() == 1
    assert len(job.output.splitlines()) == 1
    warnings = [record["fields"]["text"] for record in job.dump() if record["kind"] == "nccl-warning"]
    assert any("invalid root 3" in text for text in warnings)
    mention = ["ncclInvalidArgument", "invalid root 3", line_of("death", "the bad root")]
    job.expect_failure("nccl-error", [1], mention=mention)


def test_a_broken_connection_implicates_both_its_ends(new_job):
    job = new_job()
    job.start_ranks(2, job.build("death"), "cut")
    job.expect_failure("nccl-error", [0, 1], mention=["ncclRemoteError", "NCCL warned"])


def test_a_small_shm(new_job):
    job = new_job(shm="1m", env=OWN_SEGMENTS)
    start(job, "healthy")

    def check(verdict):
        assert [error["code"] for error in verdict.errors] == ["resource-exhausted"]
        verdict.check_text([SEGMENT, "of 1 MiB", "ncclSystemError", "failed to extend", "shm-size"])

    job.wait_verdict(check)


def test_a_shm_that_is_large_enough(new_job):
    job = new_job(shm="1g", env=OWN_SEGMENTS)
    start(job, "healthy")
    job.expect_healthy(3)


@pytest.mark.parametrize(
    ("program", "word", "code"),
    [("shortage", "space", "resource-exhausted"), ("crash", "full", "crash")],
)
def test_the_path_on_a_full_disk_is_quoted_in_the_advice(new_job, program, word, code):
    job = new_job(private=True)
    (job.folder / "d e;$(f)").mkdir()
    assert job.run("mount", "-t", "tmpfs", "-o", "size=1m", "none", "d e;$(f)").returncode == 0
    job.start_ranks(1, job.build(program, link=False), word, env={"JOB_FILE": "d e;$(f)/file"})
    job.expect_ended(
        code, [0], mention=[r"make room on the filesystem that holds '[^']*d e;\$\(f\)/file[^']*'"]
    )


def test_descriptors(new_job):
    job = new_job()
    start(job, "descriptors")
    mention = ["file descriptors", "EMFILE", "all 64", "ulimit -n"]
    job.expect_failure("resource-exhausted", [1], mention=mention, never=["shm-size"])


@pytest.mark.parametrize(
    ("resource", "mention"),
    [
        ("space", [SEGMENT, "of 1 MiB", "shm-size"]),
        ("descriptors", [r"mkstemp(64)? on /dev/shm/nccl-\w+ failed", "all 32"]),
        ("locked", ["mlock for 1 MiB", "locked memory was 64 KiB", "ulimit -l"]),
    ],
)
@pytest.mark.parametrize("tolerated", [False, True])
def test_libc_alone_shows_a_shortage(new_job, resource, mention, tolerated):
    job = new_job(shm="1m")
    limited = ["setpriv", "--bounding-set=-ipc_lock"]  # root may lock any amount
    job.start_ranks(1, *limited, job.build("shortage", link=False), resource, *["tolerate"] * tolerated)
    if tolerated:
        assert job.wait_end() == [0]
        assert not job.diagnose().errors
    else:
        job.expect_ended("resource-exhausted", [0], state="failed", mention=mention)
