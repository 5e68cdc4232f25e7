# Promoted from notebooks/Db_int4_kernels.ipynb.
"""A linear layer whose weights have 4 bits each."""

import math

import numpy as np

from tinyvllm.device import Array, HostArray, empty, to_device
from tinyvllm.kernels.gemm.skinny import Matrix
from tinyvllm.kernels.gemm.unpacking import Scratch
from tinyvllm.kernels.loader import load
from tinyvllm.kernels.ops import Op
from tinyvllm.loading.int4 import Int4Matrix

MAX_TOKENS = 128  # With more, it is quicker to dequantize the matrix once and call cuBLAS.


class Int4Linear:
    def __init__(self, parts: list[Int4Matrix], scratch: Scratch) -> None:
        """The parts are stacked, as `Weights.load` stacks them."""
        width, group_size = parts[0].shape[1], parts[0].group_size
        shape, steps = (sum(len(part.words) for part in parts), width), math.ceil(width / 128)
        codes, row = empty((shape[0], 16 * steps), np.uint32), 0
        for words, _, _ in parts:
            repack = load("repack.cu").repack[(steps, len(words) // 8), 128]
            repack(codes[row : row + len(words)], to_device(words), width // 8)
            row += len(words)

        def by_tile(arrays: list[HostArray]) -> Array:
            padded = np.pad(np.concatenate(arrays), [(0, 0), (0, -width % 128 // group_size)])
            return to_device(padded.reshape(len(padded) // 8, 8, -1).transpose(0, 2, 1))

        scales = by_tile([part.scales.view(np.uint16) for part in parts])
        zeros = [part.zeros for part in parts if part.zeros is not None]
        arrays = codes, scales, by_tile(zeros) if zeros else None
        defines = {"GROUP_SIZE": group_size, "SYMMETRIC": int(not zeros)}
        self.matrix = Matrix("Int4", shape, arrays, 4, MAX_TOKENS, scratch.linear, defines)
        scratch.reserve(shape)

    def ops(self, out: Array, x: Array) -> list[Op]:
        return [Op(self.matrix.unfused, out, x, self.matrix)]
