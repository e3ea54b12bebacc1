"""A worker for `vllm serve --worker-cls`. It makes vLLM's groups and calls its collectives, with no model.

The wheel on PyPI has no CPU kernels, and the simulator runs no GPU's. All the rest is vLLM's own: the API
server, the engine core, the scheduler, the executor with its queues, the communicators and the shutdown.
"""

import os
import time
from pathlib import Path

import torch
from vllm.distributed import (
    ensure_model_parallel_initialized,
    get_dp_group,
    init_distributed_environment,
    set_custom_all_reduce,
    tensor_model_parallel_all_reduce,
)
from vllm.platforms import current_platform
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

FOLDER = Path(os.environ["JOB_DIR"])
LAYERS, STEP_SECONDS, TOKEN = 2, 0.05, 7


class Worker(WorkerBase):
    def init_device(self):
        parallel = self.parallel_config
        self.device = torch.device("cpu")
        if current_platform.is_cuda():
            self.local_rank = parallel.get_local_gpu_index(self.local_rank)
            index = current_platform.logical_device_id_to_visible_device_id(self.local_rank)
            self.device = torch.device("cuda", index)
            torch.cuda.set_device(self.device)
        set_custom_all_reduce(False)
        init_distributed_environment(
            parallel.world_size,
            self.rank,
            self.distributed_init_method,
            self.local_rank,
            current_platform.dist_backend,
        )
        ensure_model_parallel_initialized(parallel.tensor_parallel_size, parallel.pipeline_parallel_size)

    def load_model(self, **_):
        self.hidden = torch.zeros(64).to(self.device)

    def forward(self):
        if get_dp_group().world_size > 1:  # engines that share experts agree on the size of each batch
            torch.distributed.all_reduce(torch.zeros(1), group=get_dp_group().cpu_group)
        for _ in range(LAYERS):
            output = tensor_model_parallel_all_reduce(self.hidden)
        output.cpu()
        time.sleep(STEP_SECONDS)

    def compile_or_warm_up_model(self):
        self.forward()
        rank = self.parallel_config.data_parallel_index * self.parallel_config.world_size + self.rank
        (FOLDER / f"partial.{rank}").write_text(str(os.getpid()))
        (FOLDER / f"partial.{rank}").rename(FOLDER / f"ready.{rank}")
        return CompilationTimes(0, 0)

    def execute_model(self, scheduler_output):
        self.requests = list(scheduler_output.num_scheduled_tokens)
        if not self.requests:
            return EMPTY_MODEL_RUNNER_OUTPUT
        self.forward()
        (FOLDER / "serving").touch()
        return None

    def sample_tokens(self, grammar_output):
        return ModelRunnerOutput(req_ids=self.requests, sampled_token_ids=[[TOKEN] for _ in self.requests])

    def execute_dummy_batch(self):
        self.forward()

    def get_supported_tasks(self):
        return ("generate",)

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def get_kv_cache_layer_configs(self):
        return {}

    def initialize_from_config(self, kv_cache_config):
        pass

    def reset_encoder_cache(self):
        pass
