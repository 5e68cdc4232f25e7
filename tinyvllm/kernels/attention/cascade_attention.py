# Promoted from notebooks/25b_shared_prefixes.ipynb.
"""Decode attention that reads each shared prefix once for every 32 requests that have it."""

import math

import numpy as np

from tinyvllm.device import Array, empty
from tinyvllm.kernels.attention.paging import AttentionMetadata, paged_sizes
from tinyvllm.kernels.attention.split_attention import WARPS, SplitAttention
from tinyvllm.kernels.attention.tensor_attention import tile_shape
from tinyvllm.kernels.common.rows import threads_for
from tinyvllm.kernels.loader import load

FEWEST_ROWS, MOST_ROWS = 16, 1024


class CascadeAttention:
    """Call `plan` before a step's first layer, and then this as `decode_attention`."""

    def __init__(self, heads: int, kv_heads: int, head_dim: int, block_size: int) -> None:
        self.sizes = {"HEADS": heads, "KV_HEADS": kv_heads, "HEAD_DIM": head_dim}
        self.sizes["BLOCK_SIZE"] = block_size
        self.split, self.shape = SplitAttention(), tile_shape(self.sizes)
        self.head_groups, self.reset = heads // self.shape["BLOCK_HEADS"], self.split.reset
        shape = self.split.blocks, 32 * self.shape["BLOCK_HEADS"], head_dim + 8
        self.partials, self.tile_count = empty(shape, np.float32), empty(1, np.int32)
        self.chosen, self.tiles = empty((MOST_ROWS, 2), np.int32), empty((MOST_ROWS, 4), np.int32)
        self.order, self.shared, self.done_keys, *self.suffixes = empty((5, MOST_ROWS), np.int32)

    def parts(self, tokens: int) -> int:
        """0 if the tokens are too few to gain, or too many for a thread block or for `partials`."""
        if not FEWEST_ROWS <= tokens <= MOST_ROWS:
            return 0
        return min(WARPS, self.split.blocks // (self.head_groups * math.ceil(tokens / 32)))

    def plan(self, metadata: AttentionMetadata, tokens: int) -> None:
        if not (parts := self.parts(tokens)):
            return
        key_tile, grid = self.shape["KEY_TILE"], (tokens, threads_for(tokens))
        rules = {"STEP": math.lcm(key_tile, self.sizes["BLOCK_SIZE"]), "SHORTEST": WARPS * key_tile}
        kernels = load("prefix_groups.cu", **rules, **self.sizes)
        kernels.choose_prefix[grid](self.chosen, self.tile_count, *metadata)
        kernels.form_tiles.pdl[grid](
            self.tiles, self.tile_count, self.order, self.shared, self.chosen, metadata.table_starts
        )
        kernels.cut_prefix[grid](
            *self.suffixes, self.done_keys, self.partials, self.shared, *metadata[:2], parts
        )

    def __call__(
        self,
        out: Array,
        qkv: Array,
        keys: Array,
        values: Array,
        metadata: AttentionMetadata,
        tokens: int,
    ) -> None:
        sizes = paged_sizes(qkv, keys, values, metadata)
        if sizes | self.sizes != sizes or tokens > len(qkv):
            raise ValueError(f"These arrays are not for {tokens} tokens of {self.sizes}")
        if not (parts := self.parts(tokens)):
            return self.split(out, qkv, keys, values, metadata, tokens)
        blocks = self.head_groups, parts, self.split.blocks // (self.head_groups * parts)
        kernel = load("shared_prefix.cu", **self.shape, **sizes).shared_prefix
        plan, threads = (self.tiles, self.tile_count, self.order), self.shape["THREADS"]
        kernel.pdl[blocks, threads](self.partials, *plan, qkv, keys, values, metadata.tables)
        positions, starts = (each[:tokens] for each in self.suffixes)
        suffixes = AttentionMetadata(positions, starts, metadata.tables)
        done = self.done_keys, self.partials, parts
        self.split(out[:tokens], qkv[:tokens], keys, values, suffixes, tokens, done)
