"""Notebook 10: attention and GQA."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, random_bf16
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, Kernel

DEALT = "KV heads are dealt out in turn, with %. Divide the head by the size of a group instead."
UNSCALED = "The scores have not been divided by the root of head_dim."
SHAPES = [(3, 3, 2, 2, 64), (3, 3, 6, 2, 64), (2, 45, 3, 1, 128)]


def _dealt(kv: HostArray, heads: int) -> HostArray:
    return kv[:, np.arange(heads) % kv.shape[1]]


def check_scores(attention_scores: Kernel) -> None:
    for queries, keys, heads, kv_heads, head_dim in SHAPES:
        q, on_device = random_bf16(queries, heads, head_dim)
        k, offered = random_bf16(keys, kv_heads, head_dim, seed=1)
        scores = poisoned((heads, queries, keys), np.float32)
        attention_scores[(queries, heads), 32](scores, on_device, offered, keys, kv_heads, head_dim)
        wanted = oracle.attention_scores(q, k)
        mistakes = {
            UNSCALED: wanted * head_dim**0.5,
            "Divide by the root of head_dim, and not by head_dim.": wanted / head_dim**0.5,
            DEALT: oracle.attention_scores(q, _dealt(k, heads)),
        }
        by_query = wanted.transpose(1, 0, 2).reshape(wanted.shape)
        mistakes["In scores, the head comes before the query."] = by_query
        if queries == keys:
            mistakes["That is transposed: a row belongs to a query."] = wanted.transpose(0, 2, 1)
        case = f"{queries} queries, {keys} keys, {heads} heads and {kv_heads} KV heads"
        advice = "There can be more keys than threads."
        compare(scores, wanted, case, relative=1e-4, mistakes=mistakes, unwritten=advice)


def _random_qkv(tokens: int, heads: int, kv_heads: int, head_dim: int) -> list[HostArray]:
    return [
        random_bf16(tokens, n, head_dim, seed=s)[0]
        for s, n in enumerate((heads, kv_heads, kv_heads))
    ]


def check_attention(attend: Callable[[HostArray, HostArray, HostArray], HostArray]) -> None:
    for _, tokens, heads, kv_heads, head_dim in SHAPES:
        q, k, v = _random_qkv(tokens, heads, kv_heads, head_dim)
        mistakes = {
            UNSCALED: oracle.attention(q * head_dim**0.5, k, v),
            "The scores are scaled by the size of all the heads together, not of one.": (
                oracle.attention(q / heads**0.5, k, v)
            ),
            DEALT: oracle.attention(q, _dealt(k, heads), _dealt(v, heads)),
        }
        case = f"{heads} heads and {kv_heads} KV heads"
        compare(attend(q, k, v), oracle.attention(q, k, v), case, relative=1e-5, mistakes=mistakes)


def check_packed(packed_mask: Callable[[list[int]], HostArray]) -> None:
    for lengths in ([3], [2, 3], [1, 4, 1, 2]):
        text = np.repeat(np.arange(len(lengths)), lengths)
        together, causal = text[:, None] == text, np.tri(len(text), dtype=bool)
        mistakes = {
            "A text can see the texts before it.": causal,
            "Within a text, the future is still in view.": together,
            "That is transposed: row i says what token i may see.": (together & causal).T,
        }
        compare(packed_mask(lengths), together & causal, f"lengths {lengths}", mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the scores", check_scores),
    "debug": Exercise("Mend attention", check_attention),
    "transfer": Exercise("Several texts at once", check_packed),
}
