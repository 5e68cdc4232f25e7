"""Notebook Eb: FP8 products."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import compare, poisoned, require
from tinyvllm.device import HostArray, Kernel, bf16, to_device, to_host


def to_fp8(values: HostArray) -> HostArray:
    return np.clip(values, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype(np.float64)


def check_widen(widen_e5m2: Kernel) -> None:
    codes = np.random.default_rng(0).permutation(256).astype(np.uint8)
    codes = codes[codes % 128 < 124]  # Finite.
    out, exact = (
        poisoned(len(codes) // 2, np.uint32),
        codes.view(ml_dtypes.float8_e5m2).astype(float),
    )
    widen_e5m2[1, len(out)](out, to_device(codes.view(np.uint16)))
    added = np.copysign(2.0**-15 * (1 + codes % 4 / 4), exact)
    mistakes = {
        "The sign has been lost.": np.abs(exact),
        "The biases differ by 112, and not by E4M3's 120.": exact * 256,
        "The low byte comes first.": exact.reshape(-1, 2)[:, ::-1].ravel(),
        "Zero and the subnormals have no leading 1.": np.where(codes % 128 < 4, added, exact),
    }
    compare(to_host(out).view(bf16), exact, relative=0, absolute=0, mistakes=mistakes)


def check_w8a8(w8a8: Callable[..., Any]) -> None:
    random = np.random.default_rng(0)
    for tokens in (4, 3):
        x, w = (random.standard_normal((n, 16)) * 3.0 ** np.arange(n)[:, None] for n in (tokens, 4))
        x[0, 0], w[1, 2] = -9, -40
        mistakes = {}
        for size in (np.positive, np.abs):
            a, b = (size(each).max(axis=1, keepdims=True) / 448 for each in (x, w))
            sums = to_fp8(x / a) @ to_fp8(w / b).T * a
            if size is np.positive:
                mistakes["A large negative value has been clipped to -448."] = sums * b.T
            elif tokens == 4:
                mistakes["The weights' scales have been applied to the tokens."] = sums * b
        mistakes["Nothing has been rounded to FP8."] = x @ w.T
        found = w8a8(x, w, to_fp8)
        compare(
            found, sums * b.T, f"{tokens} tokens and 4 outputs", relative=1e-6, mistakes=mistakes
        )


def check_block_product(block_product: Callable[..., Any]) -> None:
    random, multiplied = np.random.default_rng(0), []

    def fp8_dot(a: HostArray, b: HostArray) -> HostArray:
        for each in (a, b):
            require(
                (to_fp8(each) == each).all(), "fp8_dot takes only FP8 values: scale afterwards."
            )
        multiplied.append(np.size(a) * len(b))
        return np.asarray(a @ b.T)

    for width, blocks in [(256, 2), (300, 3)]:
        x, w = (to_fp8(50 * random.standard_normal((rows, width))) for rows in (3, 5))
        a, b = (random.uniform(0.1, 1, (rows, blocks)) for rows in (3, 5))
        x_wide, w_wide = (v * s.repeat(128, axis=1)[:, :width] for v, s in [(x, a), (w, b)])
        mistakes = {
            "The last block, which is short, is missing.": x_wide[:, :256] @ w_wide[:, :256].T,
            "Only the last block counts. Add them up.": x_wide[:, 128:] @ w_wide[:, 128:].T,
        }
        multiplied.clear()
        found = block_product(x, a, w, b, fp8_dot)
        compare(found, x_wide @ w_wide.T, f"{width} inputs", relative=1e-5, mistakes=mistakes)
        require(sum(multiplied) >= 15 * width, "The numbers are right. Now multiply with fp8_dot.")


EXERCISES = {
    "rebuild": Exercise("Rebuild the widening, for E5M2", check_widen),
    "debug": Exercise("Mend W8A8", check_w8a8),
    "transfer": Exercise("Scales that change along the sum", check_block_product),
}
