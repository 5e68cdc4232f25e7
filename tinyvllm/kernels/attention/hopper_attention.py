# Promoted from notebooks/Gb_flash_attention_3.ipynb.
"""Attention for the tokens of prompts, with Hopper's wgmma."""

import math

import numpy as np

from tinyvllm.device import Array, bf16, current, expect
from tinyvllm.kernels.attention.heads import QUERY_TILE
from tinyvllm.kernels.attention.paging import AttentionMetadata, paged_sizes
from tinyvllm.kernels.loader import load

TILE_ROWS = 128
RING_BYTES = 128 << 10  # 4 or 8 stages: dividing by a power of two is cheap.


def hopper_attention(
    out: Array,
    qkv: Array,
    keys: Array,
    values: Array,
    metadata: AttentionMetadata,
    tile_starts: Array,
    most_blocks: int | None = None,
) -> None:
    """The same arguments and result as `prefill_attention`. By default, a block for each SM."""
    sizes = paged_sizes(qkv, keys, values, metadata)
    heads, kv_heads, head_dim = sizes["HEADS"], sizes["KV_HEADS"], sizes["HEAD_DIM"]
    expect("out", out, bf16, (len(qkv), heads, head_dim))
    tiles = expect("tile_starts", tile_starts, np.int32, (None,))[0] - 1
    jobs = tiles * kv_heads * math.ceil(QUERY_TILE * heads / kv_heads / TILE_ROWS)
    blocks = min(jobs, most_blocks or current().sm_count)
    stages = RING_BYTES // (TILE_ROWS * head_dim * bf16.itemsize)
    shared_bytes = RING_BYTES + 2048  # With the mbarriers.
    kernel = load("hopper_attention.cu", STAGES=stages, **sizes).hopper_attention
    kernel.pdl[blocks, 384, shared_bytes](out, qkv, keys, values, *metadata, tile_starts, tiles)
