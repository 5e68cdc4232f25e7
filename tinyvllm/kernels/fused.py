# Promoted from notebooks/23_memory_limit.ipynb.
"""The small steps between cuBLAS's products, two to a launch."""

import math

import numpy as np

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.loader import load
from tinyvllm.kernels.paging import Pages, paged_sizes
from tinyvllm.kernels.rows import chunks_in, threads_for


def add_norm(stream: Array, delta: Array, weight: Array, eps: float) -> None:
    """Add `delta` to `stream`, and overwrite it with the rmsnorm of the sum."""
    tokens, width = expect("stream", stream, bf16, (None, None))
    expect("delta", delta, bf16, (tokens, width))
    expect("weight", weight, bf16, (width,))
    chunks = chunks_in(width)
    threads = min(512, threads_for(chunks))
    kernel = load("add_norm.cu", DEPTH=math.ceil(chunks / threads)).add_norm
    kernel.early[tokens, threads](stream, delta, weight, chunks, eps)


def rope_write(qkv: Array, keys: Array, values: Array, frequencies: Array, pages: Pages) -> None:
    """rope and kv_write. Of `qkv`, only the queries change."""
    sizes = paged_sizes(qkv, keys, values, pages)
    tokens, heads, head_dim = qkv.shape
    expect("frequencies", frequencies, np.float32, (head_dim // 2,))
    threads = min(512, threads_for(heads * head_dim // 16))
    kernel = load("rope_write.cu", **sizes).rope_write
    kernel.early[tokens, threads](qkv, keys, values, frequencies, *pages)
