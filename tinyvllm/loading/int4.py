# Promoted from notebooks/D_4bit_weights.ipynb.
"""A matrix of 4-bit weights, with a scale for each group of neighbours in a row."""

from typing import NamedTuple

import numpy as np

from tinyvllm.device import HostArray, bf16


def pack(codes: HostArray) -> HostArray:
    """[rows, columns] of 0..15 into uint32 [rows, columns / 8], the first in the lowest bits."""
    codes = np.ascontiguousarray(codes, np.uint8)
    pairs: HostArray = codes[:, 0::2] | codes[:, 1::2] << 4
    return pairs.view(np.uint32)  # Little-endian: a word's first byte is its lowest.


def unpack(words: HostArray) -> HostArray:
    pairs = np.ascontiguousarray(words).view(np.uint8)
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(words), -1)


class Int4Matrix(NamedTuple):
    """weight = (code - zero) * scale, for N outputs and K inputs in groups of G."""

    words: HostArray  # uint32 [N, K / 8]
    scales: HostArray  # bf16 [N, K / G]
    zeros: HostArray | None  # uint8 [N, K / G]. None if symmetric: every zero point is 8.

    @property
    def shape(self) -> tuple[int, int]:
        return self.words.shape[0], 8 * self.words.shape[1]

    @property
    def group_size(self) -> int:
        return int(self.shape[1] // self.scales.shape[1])

    def dequantize(self) -> HostArray:
        codes = unpack(self.words).reshape(*self.scales.shape, -1).astype(np.float32)
        codes -= 8 if self.zeros is None else self.zeros[..., None]
        codes *= self.scales.astype(np.float32)[..., None]
        return codes.reshape(self.shape)


def quantize_int4(weight: HostArray, group_size: int, symmetric: bool) -> Int4Matrix:
    """Round each weight to the nearest of its group's 16 levels."""
    groups = weight.astype(np.float32).reshape(len(weight), -1, group_size)
    low, high = np.minimum(groups.min(-1), 0), np.maximum(groups.max(-1), 0)
    span = 2 * np.maximum(-low, high) if symmetric else high - low
    scales = np.where(span > 0, span / 15, 1).astype(bf16)
    steps = scales.astype(np.float32)  # As they will be read: rounded to bf16.
    zeros = np.full_like(steps, 8) if symmetric else np.rint(-low / steps).clip(0, 15)
    codes = (np.rint(groups / steps[..., None]) + zeros[..., None]).clip(0, 15)
    words = pack(codes.reshape(weight.shape))
    return Int4Matrix(words, scales, None if symmetric else zeros.astype(np.uint8))
