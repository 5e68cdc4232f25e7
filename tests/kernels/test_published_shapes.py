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
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import random_quantized
from tinyvllm.loading.opening import in_every_layer
from tinyvllm.loading.schemes import Fp8Scheme, Int4Scheme
from tinyvllm.loading.shapes import tensor_shapes
from tinyvllm.sampling.metadata import SamplingRow
from tinyvllm.sampling_params import SamplingParams

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA has no NVRTC for macOS"),
]
ONE_DRAW = SamplingRow("", SamplingParams(), 0, 0, 0, None)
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


def one_layer(name, folder):
    settings = tiny.COMMON | dict(zip(FIELDS.split(), SHAPES[name], strict=True))
    del settings["architectures"]
    (folder / "config.json").write_text(json.dumps(settings | {"num_hidden_layers": 1}))
    return read_config(folder)


def launched_by(checkpoint, sm, engines, **options):
    """The card raises if a launch needs more than it has."""
    card, options = SimulatedCard(sm, 80e9), {"max_num_batched_tokens": 256} | options
    with as_the_device(card), mock.patch.object(card, "launch", wraps=card.launch) as launch:
        for tuned in engines:
            runner = build_runner(checkpoint, read_options(options), 64, 32, tuned)
            for batch in runner.graphs.blanks():
                if len(batch.ids) in (1, 2, 32, 256):  # The largest that each kernel takes.
                    runner.run(batch)
            runner.sampler.sample(runner.forward_pass.buffers.logits[:1], [ONE_DRAW])
    return {call.args[0].name.partition("<")[0] for call in launch.call_args_list}


@pytest.mark.parametrize("sm", [75, 90])
@pytest.mark.parametrize("name", SHAPES)
def test_every_launch_fits(name, sm, tmp_path):
    launched = launched_by(Unwritten(one_layer(name, tmp_path)), sm, (False, True), max_num_seqs=64)
    assert {"project_add", "project_gate", "add_norm", "rmsnorm"} <= launched
    assert ("skinny_gemm" in launched) == (sm == 90)
    assert ("hopper_attention" in launched) == (sm == 90 and name != "SmolLM2-1.7B")  # No GQA.


@pytest.mark.parametrize(
    ("name", "scheme", "sm", "wanted"),
    [
        ("Llama-3.1-70B", Int4Scheme(32, symmetric=False), 90, {"skinny_gemm", "dequantize"}),
        ("Qwen2.5-72B", Fp8Scheme(), 90, {"skinny_gemm", "quantize_rows"}),
        ("Llama-3.1-8B", Int4Scheme(128, symmetric=True), 75, {"quantized_gemv", "dequantize"}),
    ],
)
def test_every_launch_of_a_quantized_model_fits(name, scheme, sm, wanted, tmp_path):
    config = one_layer(name, tmp_path)
    checkpoint = random_quantized(config, in_every_layer(config, scheme), 0)
    assert wanted <= launched_by(checkpoint, sm, [True], max_num_seqs=64, kv_cache_dtype="fp8")
