"""Appendix Ec: the FP8 KV cache."""

from collections.abc import Callable

import numpy as np
from ml_dtypes import float8_e4m3fn

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, random_bf16, require
from tinyvllm.device import HostArray, Kernel, to_device

UNWRITTEN = 0xFF


def _rounded(numbers: HostArray) -> HostArray:
    return np.asarray(np.clip(numbers, -448, 448).astype(np.float32).astype(float8_e4m3fn))


def _softmax(scores: HostArray) -> HostArray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def check_write_scaled(write_scaled: Kernel) -> None:
    for heads, head_dim, slots in [(1, 8, [0]), (3, 6, [4, 0, 2]), (5, 64, [3, -1, 1, 5])]:
        host, keys = random_bf16(len(slots), heads, head_dim, scale=100)
        scales = 2.0 ** np.arange(-2, heads - 2)[:, None]  # Powers of two divide exactly.

        def cache_of(numbers: HostArray, slots: list[int] = slots) -> HostArray:
            cache = np.full((7, *numbers.shape[1:]), UNWRITTEN, np.uint8)
            for slot, row in zip(slots, numbers, strict=True):
                if slot >= 0:
                    cache[slot] = _rounded(row).view(np.uint8)
            return cache

        right = host / scales
        swapped = right.reshape(len(slots), heads, -1, 2)[..., ::-1].reshape(right.shape)
        mistakes = {
            "Divide by the scale. It is the reader that multiplies.": cache_of(host * scales),
            "The scales have not been applied.": cache_of(host),
            "Every head has the first head's scale.": cache_of(host / scales[0]),
            "The first number of a pair belongs in the low byte.": cache_of(swapped),
            "Bytes of 255 were never written. A row can have more pairs than the block has "
            "threads.": np.where(
                np.arange(right[0].size).reshape(right[0].shape) < 128, cache_of(right), 255
            ),
            "A token's place is slots[token].": cache_of(right, [*range(len(slots))]),
        }
        with case(f"{heads} heads of {head_dim}, and {slots=}"):
            cache = to_device(cache_of(right, [-1] * len(slots)))
            lists = to_device(slots, np.int32), to_device(scales.ravel(), np.float32)
            write_scaled[len(slots), 64](cache, keys, *lists, heads, head_dim)
            compare(cache, cache_of(right), "the bytes", relative=0, mistakes=mistakes)


def check_through_cache(through_cache: Callable[..., HostArray]) -> None:
    random = np.random.default_rng(0)
    query, (keys, values) = random.normal(size=16), random.normal(size=(2, 9, 16))
    for k_scale, v_scale, outlier in [(1, 1, 1), (0.3, 1, 1), (1, 5, 1), (0.5, 0.25, 300)]:
        keys[2, 3], values[4, 5], query[3] = outlier, -outlier, 0.01
        stored = _rounded(keys / k_scale).astype(float), _rounded(values / v_scale).astype(float)
        wanted = _softmax(stored[0] @ query * k_scale / 4) @ stored[1] * v_scale
        unscaled = _softmax(stored[0] @ query / 4) @ stored[1] * v_scale
        late = "The keys' scale belongs to the scores, and a softmax does not pass it through."
        with case(f"{k_scale=}, {v_scale=}, and a key and a value with a number of size {outlier}"):
            found = through_cache(query.copy(), keys.copy(), values.copy(), k_scale, v_scale)
            require(
                not np.isnan(found).any(),
                "There is NaN. What is beyond 448, after it has been scaled, must saturate.",
            )
            compare(found, wanted, relative=1e-4, mistakes={late: unscaled * k_scale})


def check_store_key(store_key: Callable[[HostArray, HostArray], HostArray]) -> None:
    for seed, offset in enumerate([200, 900]):
        random, bias = np.random.default_rng(seed), np.zeros(64)
        bias[random.choice(64, 4, replace=False)] = offset * np.array([1, -1, 0.7, -0.5])
        sample, keys = bias + random.normal(size=(2, 100, 64))
        queries = 2 * random.normal(size=(50, 64))
        with case(f"keys in which four of 64 numbers are far from 0, by up to {offset}"):
            stored = [np.asarray(store_key(key.copy(), sample.copy())) for key in keys]
            require(
                all(each.dtype == float8_e4m3fn and each.shape == (64,) for each in stored),
                "Return one key, as 64 numbers of the type float8_e4m3fn.",
            )
            found = np.array(stored, float)
            require(np.isfinite(found).all(), "A stored number is NaN: it was beyond 448.")
            exact, ours = (_softmax(queries @ each.T / 8) for each in (keys, found))
            moved = np.abs(ours - exact).sum(axis=1).mean() / 2
            require(
                moved < 0.04,
                f"{moved:.0%} of the attention goes to other keys than it should. The target is "
                "under 4%.",
            )


EXERCISES = {
    "rebuild": Exercise("Rebuild the write, with scales", check_write_scaled),
    "debug": Exercise("Mend the scales", check_through_cache),
    "transfer": Exercise("Store keys that have a large bias", check_store_key),
}
