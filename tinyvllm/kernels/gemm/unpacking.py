# Promoted from notebooks/Db_int4_kernels.ipynb.
"""GEMMs with quantized weights, for any card and any number of tokens."""

import math

import numpy as np

from tinyvllm.device import Array, Kernel, bf16, empty, expect
from tinyvllm.kernels.gemm.linear import linear
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.loader import load

GEMV_TOKENS = 4  # The GEMV unpacks the weights again for each token.
ROWS = 32  # For one thread block.


class Scratch:
    """Memory that a model's layers use in turn. Each reserves what it needs as it is loaded."""

    def __init__(self) -> None:
        self.memory = empty(0, np.uint8)

    def reserve(self, shape: tuple[int, int]) -> None:
        if (size := 2 * math.prod(shape)) > len(self.memory):
            self.memory = empty(size, np.uint8)

    def linear(self, out: Array, x: Array, matrix: Matrix) -> None:
        if len(x) <= GEMV_TOKENS:
            return quantized_gemv(out, x, matrix)
        weight = self.memory[: 2 * math.prod(matrix.shape)].view(bf16).reshape(matrix.shape)
        dequantize(weight, matrix)
        linear(out, x, weight)


def kernel_for(name: str, matrix: Matrix, *types: str) -> Kernel:
    kernels = load("unpacking.cu", matrix.header, WIDTH=matrix.shape[1], LOADS=1, **matrix.defines)
    return kernels[f"{name}<{', '.join([f'{matrix.format}Weights', *types])}>"]


def dequantize(out: Array, matrix: Matrix) -> None:
    rows, width = expect("out", out, bf16, matrix.shape)
    blocks = math.ceil(width * matrix.bits / 512), math.ceil(rows / ROWS)  # A step is 64 bytes.
    kernel_for("dequantize", matrix)[blocks, 4 * ROWS](matrix.arrays, out, rows)


def quantized_gemv(out: Array, x: Array, matrix: Matrix) -> None:
    (rows, width), tokens = matrix.shape, len(x)
    expect("x", x, bf16, (tokens, width))
    expect("out", out, out.dtype, (tokens, rows))
    kernel = kernel_for("quantized_gemv", matrix, "bf16" if out.dtype == bf16 else "float")
    kernel[(tokens, math.ceil(rows / ROWS)), 4 * ROWS](matrix.arrays, out, x, rows)
