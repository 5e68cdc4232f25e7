# Promoted from notebooks/18_flash_attention.ipynb.
"""Causal attention in one launch, with no table of scores."""

import math

from tinyvllm.device import Array, bf16, expect
from tinyvllm.kernels.loader import load

QUERY_TILE = 32


def head_sizes(heads: int, kv_heads: int, head_dim: int) -> dict[str, int]:
    """The defines that heads.cuh needs."""
    if heads < 1 or heads % kv_heads:
        raise ValueError(f"{heads} query heads cannot share {kv_heads} KV heads evenly")
    if head_dim not in (64, 128):
        raise ValueError(f"The head size must be 64 or 128, not {head_dim}")
    return {"HEADS": heads, "KV_HEADS": kv_heads, "HEAD_DIM": head_dim}


def flash_attention(out: Array, q: Array, k: Array, v: Array) -> None:
    """The same arguments and result as `attention`."""
    queries, heads, head_dim = expect("q", q, bf16, (None, None, None))
    keys, kv_heads, _ = expect("k", k, bf16, (None, None, head_dim))
    expect("v", v, bf16, k.shape)
    expect("out", out, bf16, q.shape)
    if queries > keys:
        raise ValueError(f"Each query needs its own key: {queries} queries, {keys} keys")
    kernels = load("flash_attention.cu", **head_sizes(heads, kv_heads, head_dim))
    blocks, threads = (math.ceil(queries / QUERY_TILE), heads), QUERY_TILE * head_dim // 32
    kernels.flash_attention[blocks, threads](out, q, k, v, queries, keys)
