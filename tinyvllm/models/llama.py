# Promoted from notebooks/12_first_token.ipynb.
"""Llama: which parts make its decoder, and which weights go into each."""

from tinyvllm.device import to_device
from tinyvllm.layers.linear import Bf16Linear, Linear
from tinyvllm.layers.mlp import GatedMLP
from tinyvllm.layers.quantized import quantized_linear
from tinyvllm.layers.self_attention import SelfAttention
from tinyvllm.loading.weights import Tensors, Weights
from tinyvllm.models.decoder import Decoder, DecoderLayer
from tinyvllm.models.frequencies import rope_frequencies


def load_llama(checkpoint: Tensors) -> Decoder:
    config, weights = checkpoint.config, Weights(checkpoint)
    frequencies = to_device(rope_frequencies(config))

    def linear(group: str) -> Linear:
        # Only appendices D and E's checkpoints have quantized matrices.
        return quantized_linear(checkpoint, group) or Bf16Linear(weights.load(group))

    layers = [
        DecoderLayer(
            weights.load(f"{n}.attention_norm"),
            SelfAttention(config, n, frequencies, linear(f"{n}.qkv"), linear(f"{n}.output")),
            weights.load(f"{n}.mlp_norm"),
            GatedMLP(linear(f"{n}.gate_up"), linear(f"{n}.down")),
            config.rms_norm_eps,
        )
        for n in range(config.layers)
    ]
    table = weights.load("embedding")
    head = Bf16Linear(table) if config.tied_head else linear("head")
    return Decoder(config, table, layers, weights.load("final_norm"), head)
