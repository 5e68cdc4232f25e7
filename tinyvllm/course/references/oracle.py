"""A Llama in plain NumPy that keeps everything it computes.

It is slow, and shares no code with the engine. The tests hold it against Transformers, and then
hold the engine against it; the notebooks use it to look at real tensors before they can make them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tinyvllm.device import HostArray

if TYPE_CHECKING:
    from tinyvllm.loading.config import ModelConfig
    from tinyvllm.loading.weights import Tensors


@dataclass(frozen=True)
class LayerRecord:
    """One layer's tensors in the order in which they arise, each with a row for every token."""

    residual_in: HostArray
    attention_input: HostArray  # After the first RMSNorm.
    queries: HostArray  # (tokens, heads, head_dim), before RoPE.
    keys: HostArray
    values: HostArray
    rotated_queries: HostArray
    rotated_keys: HostArray
    scores: HostArray  # (heads, tokens, tokens), scaled, with the future still in view.
    probabilities: HostArray
    attended: HostArray  # (tokens, heads, head_dim)
    attention_update: HostArray
    mlp_input: HostArray  # After the second RMSNorm.
    gate: HostArray
    up: HostArray
    gated: HostArray
    mlp_update: HostArray
    residual_out: HostArray


@dataclass(frozen=True)
class Record:
    layers: list[LayerRecord]
    logits: HostArray  # (tokens, vocabulary)


def run_oracle(checkpoint: "Tensors", ids: Sequence[int]) -> Record:
    """The forward pass in float32."""
    config = checkpoint.config
    table = checkpoint["model.embed_tokens.weight"]
    residual, layers = table[list(ids)].astype(np.float32), []
    for index in range(config.layers):
        layers.append(run_layer(checkpoint, f"model.layers.{index}.", residual))
        residual = layers[-1].residual_out
    normed = rmsnorm(residual, checkpoint["model.norm.weight"], config.rms_norm_eps)
    head = table if config.tied_head else checkpoint["lm_head.weight"]
    return Record(layers, normed @ head.astype(np.float32).T)


def rmsnorm(x: HostArray, weight: HostArray, eps: float) -> HostArray:
    scale = 1 / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)
    return np.asarray(x * scale * weight.astype(x.dtype))


def rotate(x: HostArray, angles: HostArray) -> HostArray:
    """x is (tokens, heads, head_dim), and angles (tokens, head_dim / 2)."""
    first, second = np.split(x, 2, axis=-1)
    turned = (first + 1j * second) * np.exp(1j * angles)[:, None, :]
    return np.concatenate([turned.real, turned.imag], axis=-1).astype(x.dtype)


def causal_softmax(scores: HostArray) -> HostArray:
    """The last query sees every key, and each query before it one fewer."""
    queries, keys = scores.shape[-2:]
    visible = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    weights = np.exp(visible - visible.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), scores.dtype)


def attention_scores(queries: HostArray, keys: HostArray) -> HostArray:
    shared = np.repeat(keys, queries.shape[1] // keys.shape[1], axis=1)
    scale = float(queries.shape[-1]) ** -0.5
    return np.asarray(queries.transpose(1, 0, 2) @ shared.transpose(1, 2, 0) * scale)


def mix(probabilities: HostArray, values: HostArray) -> HostArray:
    shared = np.repeat(values, len(probabilities) // values.shape[1], axis=1)
    return np.asarray(probabilities @ shared.transpose(1, 0, 2)).transpose(1, 0, 2)


def attention(queries: HostArray, keys: HostArray, values: HostArray) -> HostArray:
    return mix(causal_softmax(attention_scores(queries, keys)), values)


def silu(x: HostArray) -> HostArray:
    return np.asarray(x * (1 + np.tanh(x / 2)) / 2)


def frequencies(config: "ModelConfig") -> HostArray:
    result = []
    for pair in range(config.head_dim // 2):
        frequency = config.rope_theta ** (-2 * pair / config.head_dim)
        if scaling := config.rope_scaling:
            turns = scaling["original_max_position_embeddings"] * frequency / (2 * np.pi)
            band = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
            frequency *= np.interp(turns, band, [1 / scaling["factor"], 1])
        result.append(frequency)
    return np.array(result)


def run_layer(checkpoint: "Tensors", prefix: str, residual: HostArray) -> LayerRecord:
    config, tokens = checkpoint.config, len(residual)

    def project(x: HostArray, name: str) -> HostArray:
        weight = checkpoint[f"{prefix}{name}_proj.weight"].astype(np.float32)
        return np.asarray(x.reshape(tokens, -1) @ weight.T)

    norm = functools.partial(rmsnorm, eps=config.rms_norm_eps)
    x = norm(residual, checkpoint[f"{prefix}input_layernorm.weight"])
    q, k, v = (project(x, f"self_attn.{n}").reshape(tokens, -1, config.head_dim) for n in "qkv")
    angles = np.outer(np.arange(tokens), frequencies(config))
    rotated = rotate(q, angles), rotate(k, angles)
    scores = attention_scores(*rotated)
    probabilities = causal_softmax(scores)
    attended = mix(probabilities, v)
    first_update = project(attended, "self_attn.o")

    y = norm(residual + first_update, checkpoint[f"{prefix}post_attention_layernorm.weight"])
    gate, up = project(y, "mlp.gate"), project(y, "mlp.up")
    gated = silu(gate) * up
    second_update = project(gated, "mlp.down")
    attention_part = x, q, k, v, *rotated, scores, probabilities, attended, first_update
    mlp_part = y, gate, up, gated, second_update
    return LayerRecord(
        residual, *attention_part, *mlp_part, residual + first_update + second_update
    )
