# Promoted from notebooks/E_fp8.ipynb.
"""A matrix of FP8 weights, with a scale for each row or for each block of a row."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from tinyvllm.device import HostArray

e4m3 = ml_dtypes.float8_e4m3fn
E4M3_MAX = 448.0
BLOCK = 128  # Inputs that share a scale, in a checkpoint that has blocks.


class Fp8Matrix(NamedTuple):
    """weight = value * scale, for N outputs and K inputs."""

    values: HostArray  # e4m3 [N, K]
    scales: HostArray  # float32 [N, 1], or [N, ceil(K / BLOCK)]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def dequantize(self) -> HostArray:
        scales = self.scales
        if scales.shape[1] > 1:
            scales = scales.repeat(BLOCK, axis=1)[:, : self.shape[1]]
        weight: HostArray = self.values.astype(np.float32) * scales
        return weight


def quantize_fp8(weight: HostArray) -> Fp8Matrix:
    """Stretch each row until its largest weight is E4M3's largest number, and round."""
    weight = weight.astype(np.float32)
    largest = np.abs(weight).max(axis=1, keepdims=True)
    scales = np.where(largest > 0, largest / E4M3_MAX, 1).astype(np.float32)
    return Fp8Matrix((weight / scales).astype(e4m3), scales)


def from_stored(values: HostArray, scales: HostArray) -> Fp8Matrix:
    """A checkpoint has one scale, or one for each row, or one for each square of BLOCK by BLOCK."""
    scales = np.atleast_2d(scales).astype(np.float32)
    if len(scales) < len(values):
        rows = len(values) if len(scales) == 1 else BLOCK
        scales = scales.repeat(rows, axis=0)[: len(values)]
    return Fp8Matrix(values, scales)
