# Promoted from notebooks/Eb_fp8_products.ipynb.
"""A linear layer whose weights are FP8."""

import functools
import math

import numpy as np

from tinyvllm.device import Array, bf16, current, empty, fp8_gemm, to_device, upload
from tinyvllm.kernels.gemm.quantize_rows import quantize_rows
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.gemm.unpacking import GEMV_TOKENS, Scratch
from tinyvllm.kernels.ops import Op
from tinyvllm.loading.fp8 import Fp8Matrix


class Fp8Linear:
    def __init__(self, values: Array, scales: Array, scratch: Scratch) -> None:
        outputs, inputs = shape = values.shape
        if inputs % 16:
            raise ValueError(f"FP8 weights need a multiple of 16 inputs, not {inputs}")
        is_native = current().has_fp8_gemm and scales.shape[1] == 1 and outputs % 16 == 0
        unfused = functools.partial(fp8_linear, scratch) if is_native else scratch.linear
        defines, max_tokens = {"SCALES": scales.shape[1]}, 32 if is_native else 128
        self.matrix = Matrix("Fp8", shape, (values, scales), 8, max_tokens, unfused, defines)
        scratch.reserve(shape)

    @classmethod
    def from_parts(cls, parts: list[Fp8Matrix], scratch: Scratch) -> "Fp8Linear":
        scales = np.concatenate([part.scales for part in parts])
        values, row = empty((len(scales), parts[0].shape[1]), np.uint8), 0
        for part in parts:
            upload(values[row : row + len(part.values)], part.values.view(np.uint8))
            row += len(part.values)
        return cls(values, to_device(scales), scratch)

    @classmethod
    def from_bf16(cls, weight: Array, scratch: Scratch) -> "Fp8Linear":
        values, scales = empty(weight.shape, np.uint8), empty((len(weight), 1), np.float32)
        quantize_rows(values, scales, weight)
        return cls(values, scales, scratch)

    def ops(self, out: Array, x: Array) -> list[Op]:
        return [Op(self.matrix.unfused, out, x, self.matrix)]


def fp8_linear(scratch: Scratch, out: Array, x: Array, matrix: Matrix) -> None:
    """W8A8: the activations become FP8 too, as many tokens at a time as the scratch holds."""
    if len(x) <= GEMV_TOKENS or out.dtype != bf16:
        return scratch.linear(out, x, matrix)
    width, memory = x.shape[1], scratch.memory
    most = math.ceil(len(x) / math.ceil(len(x) / (len(memory) // (width + 4))))
    for start in range(0, len(x), most):
        rows = x[start : start + most]
        values = memory[: rows.size].reshape(rows.shape)
        scales = memory[rows.size :][: 4 * len(rows)].view(np.float32).reshape(-1, 1)
        quantize_rows(values, scales, rows)
        fp8_gemm(out[start : start + most], values, scales, *matrix.arrays)
