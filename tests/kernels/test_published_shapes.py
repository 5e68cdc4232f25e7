"""Every launch of the engine fits a real card's registers and shared memory, up to 70B."""

import json
import sys
from unittest import mock

import numpy as np
import pytest

from tests import tiny
from tests.small_card.simulation import SimulatedCard, as_the_device
from tinyvllm.config import read_options
from tinyvllm.device import bf16
from tinyvllm.engine.assembly import build_runner
from tinyvllm.engine.warm_up import warm_up
from tinyvllm.loading.config import read_config
from tinyvllm.loading.shapes import tensor_shapes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA has no NVRTC for macOS"),
]
FIELDS = "model_type hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim"
SHAPES = {
    "SmolLM2-1.7B": ("llama", 2048, 8192, 32, 32, 64),
    "Llama-3.2-3B": ("llama", 3072, 8192, 24, 8, 128),
    "Llama-3.1-8B": ("llama", 4096, 14336, 32, 8, 128),
    "Llama-3.1-70B": ("llama", 8192, 28672, 64, 8, 128),
    "Qwen2.5-7B": ("qwen2", 3584, 18944, 28, 4, 128),
    "Qwen2.5-32B": ("qwen2", 5120, 27648, 40, 8, 128),
    "Qwen2.5-72B": ("qwen2", 8192, 29568, 64, 8, 128),
    "Qwen3-32B": ("qwen3", 5120, 25600, 64, 8, 128),
}


class Unwritten:
    """A checkpoint whose pages are never touched, and so take no memory."""

    def __init__(self, config):
        self.config, self.shapes = config, tensor_shapes(config)

    def __getitem__(self, name):
        return np.empty(self.shapes[name], bf16)


@pytest.mark.parametrize("sm", [75, 90])
@pytest.mark.parametrize(("name", "cache"), [*((x, "auto") for x in SHAPES), ("Qwen3-32B", "fp8")])
def test_every_launch_fits(name, cache, sm, tmp_path):
    settings = tiny.COMMON | dict(zip(FIELDS.split(), SHAPES[name], strict=True))
    del settings["architectures"]
    (tmp_path / "config.json").write_text(json.dumps(settings | {"num_hidden_layers": 1}))
    options = read_options(
        {"max_num_seqs": 64, "max_num_batched_tokens": 256, "kv_cache_dtype": cache}
    )
    card = SimulatedCard(sm, 80e9)
    with as_the_device(card), mock.patch.object(card, "launch", wraps=card.launch) as launch:
        for tuned in (False, True):
            runner = build_runner(Unwritten(read_config(tmp_path)), options, 64, 32, tuned)
            warm_up(runner, runner.graphs)
    launched = {call.args[0].name for call in launch.call_args_list}
    assert {"project_add", "project_gate", "add_norm", "rmsnorm"} <= launched
