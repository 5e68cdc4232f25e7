"""Notebook 20: the PagedAttention kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, to_device
from tinyvllm.kernels.decode_attention import decode_attention
from tinyvllm.kernels.kv_write import kv_write
from tinyvllm.kernels.paging import Pages


def check_decode() -> None:
    for lengths, head_dim, block_size in [
        ([64, 32], 64, 16),
        ([1, 45, 75], 64, 16),
        ([37], 128, 5),
    ]:
        longest, blocks = max(lengths), -(-max(lengths) // block_size)
        host, qkv = random_bf16(longest, 6 + 2 + 2, head_dim)
        keys, values = (poisoned((blocks + 2, block_size, 2, head_dim)) for _ in range(2))
        table = to_device(np.random.default_rng(0).permutation(blocks + 2)[:blocks], np.int32)
        everything = to_device([range(longest), [0] * longest], np.int32)
        kv_write(keys, values, qkv, Pages(everything[0], everything[1], table))

        rows = np.array(lengths) - 1
        positions, starts = to_device([[*rows, -1], [0] * (len(rows) + 1)], np.int32)
        queries, out = (
            to_device(host[[*rows, 0]], qkv.dtype),
            poisoned((len(rows) + 1, 6, head_dim)),
        )
        decode_attention(out, queries, keys, values, Pages(positions, starts, table), len(out))

        q, k, v = np.split(host, [6, 8], axis=1)
        teams = 256 * 8 // head_dim
        padded = [np.minimum(np.arange(-(-n // teams) * teams), n - 1) for n in lengths]
        repeated = [
            oracle.attention(q[[r]], k[p], v[p])[0] for r, p in zip(rows, padded, strict=True)
        ]
        mistakes = {
            "The scores have not been scaled.": oracle.attention(q * head_dim**0.5, k, v)[rows],
            "A head's KV head is head / GROUP.": oracle.attention(
                q, *(x[:, [0, 1] * 3] for x in (k, v))
            )[rows],
            "Teams past the end have added the last key again.": np.array(repeated),
        }
        first_chunks = (np.tile(x[..., :8], head_dim // 8) for x in (k, v))
        mistakes["Every lane has read the first chunk."] = oracle.attention(q, *first_chunks)[rows]
        wanted, case = oracle.attention(q, k, v)[rows], f"contexts of {lengths}"
        compare(out[:-1], wanted, case, absolute=1e-4, mistakes=mistakes)


def check_gathering(attend: Callable[..., HostArray]) -> None:
    random = np.random.default_rng(0)
    for table, leftover in [([0, 1, 2], 0), ([3, 0, 1], 0), ([0, 1, 2], np.nan)]:
        query, (k, v) = random.standard_normal(8), random.standard_normal((2, 10, 8))
        keys, values = np.full((2, 4, 4, 8), leftover, np.float64)
        index, offset = np.divmod(np.arange(10), 4)
        keys[np.take(table, index), offset], values[np.take(table, index), offset] = k, v
        found = attend(query, keys, values, list(table), 10)
        require(
            np.isfinite(found).all(), "Slots past the end hold NaN here. Do not touch them at all."
        )
        wanted = oracle.attention(query[None, None], k[:, None], v[:, None])[0, 0]
        require(
            np.allclose(found, wanted),
            f"For {table}, the result is wrong. Take the first 10 slots, in the table's order.",
        )


def check_fork(fork: Callable[[list[int], int, int, list[int]], Any]) -> None:
    cases = [
        ([5, 2, 7], 10, ([5, 2, 9], [(7, 9)]), "The partly filled block needs a copy."),
        ([5, 2], 8, ([5, 2], []), "Every block is full, so all can be shared."),
        ([4], 1, ([9], [(4, 9)]), "The partly filled block needs a copy."),
    ]
    for original, length, wanted, advice in cases:
        table, free = list(original), [8, 9]
        twin, copies = fork(table, length, 4, free)
        found, case = (
            (list(twin), [tuple(each) for each in copies]),
            f"{original} and {length} tokens",
        )
        require(found == wanted, f"With {case} in blocks of 4: {found}, not {wanted}. {advice}")
        require(table == original and twin is not table, "The twin needs a list of its own.")
        require(len(free) == 2 - len(copies), "Take from `free` just the block that you use.")


EXERCISES = {
    "rebuild": Exercise(
        "Rebuild PagedAttention", check_decode, "decode_attention.cu", is_kept=True
    ),
    "debug": Exercise("Mend the gather", check_gathering),
    "transfer": Exercise("Fork a request", check_fork),
}
