"""Starts inference servers in a job's own network, and sends them requests."""

import json
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, DEFAULT_NCCL, DEPS, PATIENCE, Job, Process, wait_until
from harness.pytorch import torch_python

HERE = Path(__file__).parent
PORT = 8000
STARTED = "Application startup complete"
VLLM = DEPS / "vllm/bin/vllm"
LONGEST_ANSWER = 4000  # tokens, which take minutes
MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 4096,
    "vocab_size": 256,
}
EXPERTS = {"architectures": ["MixtralForCausalLM"], "model_type": "mixtral", "num_local_experts": 4}
CLIENT = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("POST", "/v1/completions", sys.argv[2], {"Content-Type": "application/json"})
print(connection.getresponse().read().decode())
"""


class Server:
    """An API server, with its engine cores and their workers, under one `ranktrace run`."""

    def __init__(self, job: Job, run: Process, workers: int) -> None:
        self.job, self.run = job, run
        wait_until(lambda: STARTED in job.output or job.ended(), "the server to start", 5 * PATIENCE)
        job.wait_output(STARTED)
        job.wait_ready(workers)
        self.stall = float(job.env["RANKTRACE_STALL_SECONDS"])
        self.pids = sorted(job.rank_process(worker).pid for worker in range(workers))

    def count_engines_as_ranks(self):
        statuses = (self.job.run("cat", f"/proc/{pid}/stat").stdout for pid in self.pids)
        self.pids = sorted({*self.pids, *(int(each.rpartition(")")[2].split()[1]) for each in statuses)})

    @staticmethod
    def ranks_in(verdict):
        """The pids of the processes that it takes for ranks."""
        return sorted(each["pid"] for each in verdict.report["processes"] if each["role"] == "rank")

    @staticmethod
    def client(tokens):
        body = json.dumps({"prompt": [1, 2, 3], "max_tokens": tokens, "ignore_eos": True})
        return sys.executable, "-I", "-S", "-c", CLIENT, PORT, body

    def ask(self, tokens=5):
        """Sends a request, and requires the whole answer."""
        result = self.job.run(*self.client(tokens))
        assert f'"completion_tokens":{tokens}' in result.stdout.replace(" ", ""), result

    def send(self):
        """Sends a request that does not end."""
        log = self.job.folder / "client.txt"
        self.job.spawn(self.client(LONGEST_ANSWER), {}, log, log)

    def keep_busy(self):
        (serving := self.job.folder / "serving").unlink(missing_ok=True)
        self.send()
        self.job.wait_for(serving.exists, "a request in flight")

    def signal_all(self, number=signal.SIGINT):
        """As a terminal does on Ctrl-C, or a scheduler at the end. The job stands until all have it."""
        stopped = self.job.machine.call("stop_all")
        for process in self.run.descendants():
            process.send_signal(number)
        self.job.machine.call("resume", stopped)


def start_shape(new_job, backend, *, stall=1, options=()):
    """`backend` is "nccl", through ctypes, or PyTorch's "gloo"."""
    python = torch_python() if backend == "gloo" else sys.executable
    job = new_job(nccl=None if backend == "gloo" else DEFAULT_NCCL, private=True, stall=stall)
    command = python, HERE / "server_shape.py", backend, PORT
    return Server(job, job.start(*command, env={"OMP_NUM_THREADS": "1"}, options=options), 2)


def start_vllm(new_job, device, *, engines=1, experts=False, stall=3, options=(), env=None):
    """`device` is "cpu", with Gloo, or "cuda", with NCCL. Each engine has two workers."""
    if not VLLM.exists():
        pytest.skip("vLLM is missing: run scripts/setup --long")
    job = new_job(nccl=None, private=True, stall=stall)
    (job.folder / "model").mkdir()
    (job.folder / "model/config.json").write_text(json.dumps(MODEL | (EXPERTS if experts else {})))
    variables = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_TARGET_DEVICE": device,
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_ALLREDUCE_USE_SYMM_MEM": "0",
        "VLLM_ALLREDUCE_USE_FLASHINFER": "0",
        "VLLM_CACHE_ROOT": str(BUILD / "tests/vllm"),
        "OMP_NUM_THREADS": "1",
        "HOME": str(job.folder),
        "PYTHONPATH": str(HERE),
    }
    if device == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    command = [VLLM, "serve", "model", "--host=127.0.0.1", f"--port={PORT}", "--skip-tokenizer-init"]
    command += ["--worker-cls=vllm_worker.Worker", "--enforce-eager", "--no-enable-prefix-caching"]
    command += ["--tensor-parallel-size=2", f"--data-parallel-size={engines}", "--api-server-count=1"]
    command += ["--max-num-batched-tokens=4096"]
    return Server(job, job.start(*command, env=variables | (env or {}), options=options), 2 * engines)
