"""Notebook 13: the KV cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.traffic import llama_config
from tinyvllm.device import to_host
from tinyvllm.model.cache import kv_bytes_per_token


def check_attend(attend: Callable[..., None]) -> None:
    host, qkv = random_bf16(9, 4 + 2 + 2, 64)
    q, k, v = np.split(host, [4, 6], axis=1)
    keys, values = poisoned((12, 2, 64)), poisoned((12, 2, 64))
    for start, end in [(0, 4), (4, 5), (5, 9)]:
        out, case = poisoned((end - start, 4, 64)), f"tokens {start} to {end - 1}"
        attend(out, qkv[start:end], keys, values, start)
        advice = "New keys go into the cache after the old ones."
        compare(keys[:end], k[:end], f"{case}, in the cache", unwritten=advice)
        require(
            not np.isnan(to_host(out, np.float32)).any(),
            f"With {case}, the result has NaN. Attend over the filled rows only.",
        )
        forgetful = oracle.attention(q[start:end], k[start:end], v[start:end])
        mistakes = {"The new tokens see only each other, and not the cache.": forgetful}
        compare(out, oracle.attention(q, k, v)[start:end], case, absolute=1e-4, mistakes=mistakes)


def check_inputs(next_inputs: Callable[[list[int], int], Any]) -> None:
    tokens = [50, 51, 52, 53, 54]
    for computed in (0, 4, 2):
        ids, positions, rows = map(list, next_inputs(list(tokens), computed))
        case = f"With 5 tokens and {computed} computed,"
        require(ids == tokens[computed:], f"{case} the ids are {ids}. Feed those not yet cached.")
        require(
            positions == list(range(computed, 5)),
            f"{case} the positions are {positions}. They count from the start of the text.",
        )
        require(
            rows == [4 - computed],
            f"{case} the row is {rows}. It counts within this pass, and never backwards.",
        )


def check_longest(longest_text: Callable[..., int]) -> None:
    config, weights = llama_config(), 2_471_000_000
    for memory, users in [(24 * 10**9, 256), (8 * 10**9, 3), (80 * 10**9, 1), (2 * 10**9, 4)]:
        fits = (memory - weights) // (users * kv_bytes_per_token(config))
        mistakes: dict[str, float] = {
            "A factor of 2 is missing: a key and a value, at two bytes a number.": 2 * fits + 0.5,
            "The cache has kv_heads heads, and not heads.": fits // 4,
            "Keep the result between 0 and config.max_positions.": fits,
        }
        found, wanted = longest_text(config, memory, weights, users), np.clip(fits, 0, 131072)
        case = f"{memory // 10**9} GB and {users} users"
        compare(found, wanted, case, relative=0, absolute=0.4, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild cached attention", check_attend),
    "debug": Exercise("Mend the inputs", check_inputs),
    "transfer": Exercise("How long can the texts be?", check_longest),
}
