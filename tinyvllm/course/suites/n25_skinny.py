"""Notebook 25c: the skinny GEMM. The electives put their weight formats through it too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, refuses
from tinyvllm.course.references import oracle
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.ordering import marking, run_watching_waits
from tinyvllm.course.suites.probes import probe
from tinyvllm.device import Array, HostArray, bf16, empty, to_device
from tinyvllm.kernels.gemm.skinny import as_matrix, skinny_gemm

EPS = 0.02  # Large enough to show.
# From (rows, width) to exact weights on the host, and the same in a form that the kernel takes.
MakeWeights = Callable[[int, int], tuple[HostArray, Any]]

_PAIRS = """
#include "pairs.cuh"
__global__ void try_pairs(bf16x8* out, const bf16x8* x) {
    Packed a = load(x), b = load(x + 1), c = load(x + 2), sum, product;
    for (int i = 0; i < 4; ++i) sum.at[i] = fma_pairs(a.at[i], b.at[i], c.at[i]);
    for (int i = 0; i < 4; ++i) product.at[i] = multiply_pairs(a.at[i], b.at[i]);
    for (int i = 0; i < 4; ++i) c.at[i] = multiply_pairs(c.at[i], ONES);
    ((Packed*)out)[0] = sum, ((Packed*)out)[1] = product, ((Packed*)out)[2] = c;
}
"""


def bf16_weights(rows: int, width: int) -> tuple[HostArray, Array]:
    return random_bf16(rows, width, scale=width**-0.5, seed=1)


def norm_weights(width: int) -> tuple[HostArray, Array]:
    """Powers of two, so that multiplying by them rounds nothing."""
    values = np.random.default_rng(width).choice([-2, -0.5, 0.25, 1, 2], width)
    return values, to_device(values, bf16)


@on_each_device
def check_skinny_gemm() -> None:
    (a, b, c), numbers = random_bf16(3, 8)
    probe(_PAIRS).try_pairs[1, 1](out := poisoned((3, 8)), numbers)
    compare(out, [a * b + c, a * b, c], "fma_pairs, multiply_pairs, and a product with ONES")
    judge_product(bf16_weights, tokens=3, outputs=21, width=72)
    judge_product(bf16_weights, tokens=35, outputs=70, width=72)
    judge_product(bf16_weights, tokens=1, outputs=2, width=4616)  # Each warp fetches again.
    judge_epilogues(bf16_weights, tokens=11, outputs=19, width=584)
    for tokens, outputs in [(1, 4098), (9, 8194)]:  # These get thread blocks of other shapes.
        (x, on_x), (w, weight) = random_bf16(tokens, 8), bf16_weights(outputs, 8)
        out = poisoned((tokens, outputs))
        skinny_gemm("Plain", (out, outputs), on_x, as_matrix(as_matrix(weight)), outputs)
        compare(out, x @ w.T, f"a Matrix of {outputs:,} rows, and {tokens} tokens", absolute=1e-4)
    out, x = empty((2, 8)), empty((2, 16))
    with refuses("an x with no tokens"):
        skinny_gemm("Plain", (out, 8), x[:0], empty((8, 16)), 8)
    with refuses("a weight that is narrower than x"):
        skinny_gemm("Plain", (out, 8), x, empty((8, 8)), 8)
    with refuses("a norm that is shorter than a row"):
        skinny_gemm("Logits", (empty((2, 8), "f4"), 8), x, empty((8, 16)), 8, empty(8), EPS)


def judge_product(make: MakeWeights, tokens: int, outputs: int, width: int) -> None:
    (x, on_x), (w, weight) = random_bf16(tokens, width), make(outputs, width)
    with marking(), case(f"Plain, with {tokens} tokens, {width:,} inputs and {outputs} outputs"):
        out = poisoned((tokens, outputs))
        run_watching_waits(partial(skinny_gemm, "Plain", (out, outputs), on_x, weight, outputs))
        compare(out, x @ w.T, absolute=1e-4)


def judge_epilogues(make: MakeWeights, tokens: int, outputs: int, width: int) -> None:
    (x, on_x), (norm, on_norm) = random_bf16(tokens, width, scale=0.3), norm_weights(width)
    (w, weight), (both, gate_up) = make(outputs, width), make(2 * outputs, width)
    normed, sizes = oracle.rmsnorm(x, norm, EPS), f"{tokens} tokens, {width} inputs"

    with marking(), case(f"Add, with {sizes} and {outputs} outputs"):
        old, residual = random_bf16(tokens, outputs, seed=2)
        run_watching_waits(partial(skinny_gemm, "Add", (residual, outputs), on_x, weight, outputs))
        mistakes = {"The old values have not been added.": x @ w.T}
        compare(residual, old + x @ w.T, absolute=1e-4, mistakes=mistakes)
    with case(f"Logits, with {sizes} and {outputs} outputs"):
        out = poisoned((tokens, outputs), np.float32)
        skinny_gemm("Logits", (out, outputs), on_x, weight, outputs, on_norm, EPS)
        mistakes = {
            "The norm's weights have not been used.": oracle.rmsnorm(x, np.ones(1), EPS) @ w.T,
            "eps is missing from under the root.": oracle.rmsnorm(x, norm, 0) @ w.T,
            "The sums have not been divided by the root mean square.": x * norm @ w.T,
        }
        compare(out, normed @ w.T, relative=1e-4, absolute=1e-4, mistakes=mistakes)
    with case(f"Gate, with {sizes} and {outputs} outputs"):
        out, (gate, up) = poisoned((tokens, outputs)), np.split(normed @ both.T, 2, axis=1)
        skinny_gemm("Gate", (out, outputs), on_x, gate_up, 2 * outputs, on_norm, EPS)
        mistakes = {"SiLU belongs on the gate, which is the first half.": oracle.silu(up) * gate}
        compare(out, oracle.silu(gate) * up, absolute=1e-4, mistakes=mistakes)
