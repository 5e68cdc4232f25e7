"""The passes that the lessons on the skinny GEMM and on quantized weights time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.attention.tensor_core import TensorCoreBackend
from tinyvllm.bench.profile import pass_of
from tinyvllm.device import Array, precompile, seconds
from tinyvllm.engine.forward_pass import ForwardPass
from tinyvllm.layers.activations import allocate_activations
from tinyvllm.layers.linear import Linear
from tinyvllm.loading.config import read_config
from tinyvllm.loading.dummy import LLAMA_8B_SHAPE, RandomCheckpoint
from tinyvllm.models.decoder import Decoder
from tinyvllm.models.llama import load_llama

CONTEXT = 16  # So short that attention costs next to nothing.


def _forward_pass(model: Decoder, tokens: int, requests: int) -> ForwardPass:
    blocks = max(requests, -(-tokens // 16))
    backend = TensorCoreBackend(KVCache(model.config, blocks, 16))
    return ForwardPass(model, backend, allocate_activations(model.config, tokens, requests), blocks)


def decode_microseconds(model: Decoder, requests: Sequence[int]) -> list[float]:
    """The time of one decode step, for each of these numbers of requests."""
    forward_pass = _forward_pass(model, max(CONTEXT, *requests), max(requests))
    precompile(lambda: [pass_of(forward_pass, count, CONTEXT)() for count in requests])
    return [1e6 * seconds(pass_of(forward_pass, count, CONTEXT), 3) for count in requests]


def prefill_microseconds(model: Decoder, tokens: int) -> float:
    return 1e6 * seconds(pass_of(_forward_pass(model, tokens, 1), 1, tokens, tokens), 2)


def layers_of_8b(count: int, convert: Callable[[Array], Linear] | None = None) -> Decoder:
    """A few of Llama 3.1 8B's layers, with hardly any LM head. `convert` is given each matrix."""
    config = replace(read_config(LLAMA_8B_SHAPE), layers=count, vocab_size=256)
    model = load_llama(RandomCheckpoint(config))
    for layer in model.layers if convert else []:
        for owner, names in [(layer.attention, "qkv output"), (layer.mlp, "gate_up down")]:
            for name in names.split():
                setattr(owner, name, convert and convert(getattr(owner, name).weight))
    return model
