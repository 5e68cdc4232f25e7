"""Notebook Db: the kernels for 4-bit weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, refuses, require
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.n25_skinny import MakeWeights, judge_product
from tinyvllm.device import HostArray, bf16, hold_launches, to_host
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.gemm.unpacking import Scratch, dequantize
from tinyvllm.kernels.ops import launch
from tinyvllm.layers.int4_linear import Int4Linear
from tinyvllm.loading.int4 import quantize_int4


def uneven_weights(rows: int, width: int) -> HostArray:
    """Every 32 neighbours have a size and a mean of their own, so a wrong scale shows."""
    random = np.random.default_rng([rows, width])
    sizes, means = (random.uniform(x, 1, (rows, width // 32 + 1)).repeat(32, 1) for x in (0.2, -1))
    noise = random.standard_normal(sizes.shape)
    return np.asarray((noise + means) * sizes / width**0.5)[:, :width]


def int4_weights(
    group_size: int, symmetric: bool, rows: int, width: int
) -> tuple[HostArray, Matrix]:
    halves = np.split(uneven_weights(rows, width), [8] if rows > 8 else [])
    parts = [quantize_int4(each, group_size, symmetric) for each in halves]
    exact = np.concatenate([part.dequantize() for part in parts]).astype(bf16)
    return exact.astype(np.float64), Int4Linear(parts, Scratch()).matrix


@on_each_device
def check_int4_kernels() -> None:
    for group_size, symmetric, width in [(128, True, 256), (64, False, 192), (32, False, 160)]:
        kind = "symmetric" if symmetric else "asymmetric"
        with case(f"{kind} groups of {group_size}, in rows of {width}"):
            make = partial(int4_weights, group_size, symmetric)
            judge_unpacking(make, 40, width)
            if group_size < 128:
                judge_product(make, tokens=3, outputs=40, width=width)
    judge_scratch(lambda w, scratch: Int4Linear([quantize_int4(w, 128, True)], scratch))


def judge_unpacking(make: MakeWeights, rows: int, width: int) -> None:
    w, matrix = make(rows, width)
    dequantize(out := poisoned((rows, width)), matrix)
    mistakes = {
        "Neighbours have changed places.": w.reshape(rows, -1, 2)[..., ::-1].reshape(w.shape)
    }
    compare(out, w, "the dequantized weights", relative=0, absolute=0, mistakes=mistakes)
    for tokens, dtype in [(2, bf16), (1, np.dtype("f4")), (5, np.dtype("f4"))]:
        (x, on_x), out = random_bf16(tokens, width), poisoned((tokens, rows), dtype)
        matrix.unfused(out, on_x, matrix)
        compare(out, x @ w.T, f"{tokens} tokens, into {out.dtype}", absolute=1e-4)
    with refuses("an x that is narrower than the weights"):
        matrix.unfused(out[:1], poisoned((1, width - 8)), matrix)
    with refuses("a result with fewer rows than x"):
        matrix.unfused(out[:1], on_x[:2], matrix)


def judge_scratch(make_layer: Callable[[HostArray, Scratch], Any]) -> None:
    """A small layer must still work after a larger one has replaced the scratch."""
    scratch = Scratch()
    layers = [make_layer(uneven_weights(rows, 256), scratch) for rows in (8, 40, 24)]
    require(len(scratch.memory) == 2 * 40 * 256, "The scratch must just hold the largest matrix.")
    for layer in layers:
        rows = layer.matrix.shape[0]
        dequantize(w := poisoned((rows, 256)), layer.matrix)
        x, on_x = random_bf16(5, 256)
        launch(layer.ops(out := poisoned((5, rows)), on_x))
        compare(out, x @ to_host(w, np.float64).T, "layers that share a scratch", absolute=1e-4)
    launches = hold_launches(lambda: launch(layer.ops(out[:1], on_x[:1])))
    require(len(launches) == 1, "One token must not make the layer write its weights out in bf16.")
