# Promoted from notebooks/Ec_fp8_kv_cache.ipynb.
"""Stores a step's keys and values in an FP8 cache."""

import numpy as np

from tinyvllm.device import Array, expect
from tinyvllm.kernels.attention.paging import AttentionMetadata, paged_sizes
from tinyvllm.kernels.common.rows import threads_for
from tinyvllm.kernels.loader import load


def fp8_write(keys: Array, values: Array, qkv: Array, metadata: AttentionMetadata) -> None:
    expect("keys", keys, np.uint8, (None,) * 4)
    sizes = paged_sizes(qkv, keys, values, metadata)
    threads = threads_for(sizes["KV_HEADS"] * sizes["HEAD_DIM"] // 8)
    load("fp8_write.cu", **sizes).fp8_write.pdl[len(qkv), threads](keys, values, qkv, *metadata)
