"""Appendix E: FP8 matrices."""

import ml_dtypes
import numpy as np

from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.device import bf16
from tinyvllm.loading.fp8 import from_stored, quantize_fp8


def check_fp8() -> None:
    _check_rounding()
    for shape in [(300, 200), (256, 384), (5, 130), (129, 40)]:
        _check_stored(*shape)


def _check_rounding() -> None:
    random = np.random.default_rng(0)
    weight = random.standard_normal((9, 200)) * 10.0 ** random.uniform(-6, 4, (9, 1))
    weight[1], weight[2] = 0, -abs(weight[2])
    weight = weight.astype(bf16)
    with np.errstate(all="ignore"):
        matrix = quantize_fp8(weight)
    same([str(x.dtype) for x in matrix], ["float8_e4m3fn", "float32"], "the list of dtypes")
    same(matrix.scales.shape, (9, 1), "with a scale for each of 9 rows, their shape")
    exact = weight.astype(np.float64)
    largest = abs(exact).max(axis=1, keepdims=True)
    require(not matrix.values[1].astype(float).any(), "A row of zeros has not stayed zero.")
    used = largest[:, 0] > 0
    compare(matrix.scales[used], largest[used] / 448, "the scales", relative=1e-6, absolute=0)
    found, wanted = matrix.dequantize()[used] / largest[used], exact[used] / largest[used]
    compare(found, wanted, "each row over its largest weight", relative=1 / 16, absolute=3e-6)


def _check_stored(outputs: int, inputs: int) -> None:
    random = np.random.default_rng(outputs)
    values = random.uniform(-448, 448, (outputs, inputs)).astype(ml_dtypes.float8_e4m3fn)
    rows, columns = np.indices(values.shape)
    each = random.uniform(0.5, 2, values.shape).astype(bf16)
    blocks = each[: -(-outputs // 128), : -(-inputs // 128)]
    kinds = {
        "one scale": (each[0, :1].reshape(()), each[0, 0], 1),
        "one scale in a list": (each[0, :1], each[0, 0], 1),
        "a scale for each row": (each[:, :1], each[rows, 0], 1),
        "block scales": (blocks, blocks[rows // 128, columns // 128], blocks.shape[1]),
    }
    for name, (stored, spread, width) in kinds.items():
        with case(f"{outputs} outputs, {inputs} inputs and {name}"):
            matrix, numbers = from_stored(values, stored), values.astype(np.float64)
            same(matrix.shape, (outputs, inputs), "the matrix's shape")
            same(matrix.scales.shape, (outputs, width), "the shape of the scales")
            same(str(matrix.scales.dtype), "float32", "the dtype of the scales")
            mistakes = {"Multiply by the scale, whatever its name.": numbers / spread.astype(float)}
            wanted = numbers * spread.astype(float)
            compare(matrix.dequantize(), wanted, relative=1e-6, mistakes=mistakes)
