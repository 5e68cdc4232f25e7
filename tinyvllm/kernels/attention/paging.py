# Promoted from notebooks/19_paged_cache.ipynb.
"""What the kernels that use the paged KV cache have in common."""

from typing import NamedTuple

import numpy as np

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.attention.heads import head_sizes


class AttentionMetadata(NamedTuple):
    """Where each token of a step belongs. The caller vouches for the numbers in these arrays."""

    positions: Array  # (tokens,): its position in its request, or -1 for a row of padding.
    table_starts: Array  # (tokens,): where its request's block table begins in `tables`.
    tables: Array


def paged_sizes(
    qkv: Array, keys: Array, values: Array, metadata: AttentionMetadata
) -> dict[str, int]:
    """Check the arrays against each other, and return the defines that paging.cuh needs."""
    fp8 = {"FP8_CACHE": 1} if getattr(keys, "dtype", None) == np.uint8 else {}  # Appendix Ec.
    _, block_size, kv_heads, head_dim = expect("keys", keys, np.uint8 if fp8 else bf16, (None,) * 4)
    expect("values", values, keys.dtype, keys.shape)
    tokens, all_heads, _ = expect("qkv", qkv, bf16, (None, None, head_dim))
    expect("positions", metadata.positions, np.int32, (tokens,))
    expect("table_starts", metadata.table_starts, np.int32, (tokens,))
    expect("tables", metadata.tables, np.int32, (None,))
    sizes = head_sizes(all_heads - 2 * kv_heads, kv_heads, head_dim)
    return sizes | {"BLOCK_SIZE": block_size} | fp8
