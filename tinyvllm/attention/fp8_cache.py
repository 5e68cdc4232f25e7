# Promoted from notebooks/Ec_fp8_kv_cache.ipynb.
"""A KV cache of one byte a number, and the backend that fills it. Every scale is 1."""

from collections.abc import Callable
from typing import cast

import numpy as np

from tinyvllm.attention.backend import AttentionBackend, StepLayout
from tinyvllm.attention.kv_cache import KVCache
from tinyvllm.device import Array, empty
from tinyvllm.kernels.attention.fp8_write import fp8_write
from tinyvllm.kernels.ops import Op
from tinyvllm.loading.config import ModelConfig


class Fp8Cache:
    """It has the fields of a `KVCache`. Each byte is an E4M3 number."""

    def __init__(self, config: ModelConfig, num_blocks: int, block_size: int) -> None:
        self.config, self.num_blocks, self.block_size = config, num_blocks, block_size
        shape = (num_blocks, block_size, config.kv_heads, config.head_dim)
        self.keys = [empty(shape, np.uint8) for _ in range(config.layers)]
        self.values = [empty(shape, np.uint8) for _ in range(config.layers)]


class Fp8Backend:
    """It writes the cache itself, and leaves the reading to a backend of the kind `reader`."""

    def __init__(self, cache: Fp8Cache, reader: Callable[[KVCache], AttentionBackend]) -> None:
        self.cache = cast(KVCache, cache)
        self.reader = reader(self.cache)

    def plan(self, layout: StepLayout) -> None:
        self.tokens = layout.tokens
        self.reader.plan(layout)

    def write_kv(self, layer: int, qkv: Array) -> list[Op]:
        return [Op(fp8_write, self.cache.keys[layer], self.cache.values[layer], qkv, self.tokens)]

    def attend(self, layer: int, out: Array, qkv: Array) -> list[Op]:
        return self.reader.attend(layer, out, qkv)

    def reset(self) -> None:
        self.reader.reset()
