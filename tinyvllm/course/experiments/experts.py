"""The sparse layer that lessons I and Ib time."""

import math
from typing import TYPE_CHECKING

import numpy as np

from tinyvllm.device import Array, HostArray, bf16, current, empty, seconds, to_device, upload
from tinyvllm.kernels.ops import launch
from tinyvllm.loading.config import ModelConfig

if TYPE_CHECKING:
    from tinyvllm.layers.moe import MoeMLP


def _noise(*shape: int, scale: float = 0.02) -> HostArray:
    return (scale * np.random.default_rng(shape).standard_normal(shape, np.float32)).astype(bf16)


def random_experts(config: ModelConfig) -> tuple[Array, Array, Array]:
    """A layer's router, gate_up and down. The experts are alike, each in memory of its own."""
    assert config.experts
    count, width, hidden = config.experts.count, config.experts.width, config.hidden_size
    gate_up, down = empty((count, 2 * width, hidden)), empty((count, hidden, width))
    for stacked in (gate_up, down):
        matrix = _noise(*stacked.shape[1:])
        for expert in range(count):
            upload(stacked[expert], matrix)
    return to_device(_noise(count, hidden)), gate_up, down


def tokens_apart(config: ModelConfig) -> list[Array]:
    """Tokens of which no two share one of `random_experts`, so none finds its own in the L2 cache.

    Each is the sum of the router's rows for the experts that it is to choose.
    """
    assert config.experts
    router = _noise(config.experts.count, config.hidden_size).astype(np.float32)
    runs = router.reshape(-1, 1, config.experts.top_k, config.hidden_size)
    return [to_device(run.sum(axis=1), bf16) for run in runs]


def random_sparse_layer(config: ModelConfig) -> "MoeMLP":
    from tinyvllm.layers.moe import MoeMLP, Workspace  # Promoted after this module is first used.

    assert config.experts
    workspace = Workspace(config.experts, config.hidden_size)
    return MoeMLP(config.experts, *random_experts(config), workspace, current().sm >= 80)


def layer_microseconds(mlp: "MoeMLP", tokens: int) -> float:
    """A mean over random batches. One small batch, repeated, would stay in the L2 cache."""
    hidden, count = mlp.router.shape[1], math.ceil(64 / tokens)
    batches, out = to_device(_noise(count, tokens, hidden, scale=1)), empty((tokens, hidden))
    ops = [op for number in range(count) for op in mlp.slice_ops(out, batches[number])]
    return 1e6 * seconds(lambda: launch(ops), 1) / count
