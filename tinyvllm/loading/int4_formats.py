# Promoted from notebooks/D_4bit_weights.ipynb.
"""The published layouts of 4-bit weights. Each is rearranged, and none is dequantized."""

import numpy as np

from tinyvllm.device import HostArray, bf16
from tinyvllm.loading.int4 import Int4Matrix, pack, unpack

AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]  # Which of a word's eight outputs each nibble belongs to.


def from_compressed_tensors(
    packed: HostArray, scales: HostArray, zeros: HostArray | None = None
) -> Int4Matrix:
    """packed [N, K / 8], scales [N, K / G], and zeros [N / 8, K / G], packed along N."""
    if zeros is not None:
        zeros = unpack(zeros.T).T[: len(packed)].copy()
    return Int4Matrix(packed.view(np.uint32), scales.astype(bf16), zeros)


def from_gptq(qweight: HostArray, scales: HostArray, qzeros: HostArray, is_v2: bool) -> Int4Matrix:
    """qweight [K / 8, N], scales [K / G, N], and qzeros [K / G, N / 8]."""
    if not is_v2:  # The first version subtracts 1 from each nibble, and lets it borrow.
        qzeros = qzeros.view(np.uint32) + np.uint32(0x11111111)
    zeros = unpack(qzeros).T[: scales.shape[1]]
    return Int4Matrix(qweight.view(np.uint32).T.copy(), scales.astype(bf16).T.copy(), zeros.copy())


def from_awq(qweight: HostArray, scales: HostArray, qzeros: HostArray) -> Int4Matrix:
    """qweight [K, N / 8], scales [K / G, N], and qzeros [K / G, N / 8]."""
    inputs, outputs = len(qweight), scales.shape[1]
    words = np.empty((8 * qweight.shape[1], inputs // 8), np.uint32)
    for start in range(0, qweight.shape[1], 16):  # In strips, which stay in the CPU's cache.
        strip = _awq_rows(qweight[:, start : start + 16])
        words[8 * start : 8 * start + len(strip)] = pack(strip)
    return Int4Matrix(words[:outputs], scales.astype(bf16).T.copy(), _awq_rows(qzeros)[:outputs])


def _awq_rows(words: HostArray) -> HostArray:
    """From [columns, N / 8] words to [N, columns] codes."""
    turned = words.view(np.uint32).T.copy()
    codes = np.empty((8 * len(turned), len(words)), np.uint8)
    for nibble, output in enumerate(AWQ_ORDER):
        codes[output::8] = turned >> 4 * nibble
    return codes & 15


def to_compressed_tensors(matrix: Int4Matrix) -> dict[str, HostArray]:
    stored = {"weight_packed": matrix.words.view(np.int32), "weight_scale": matrix.scales}
    if matrix.zeros is not None:
        stored["weight_zero_point"] = pack(matrix.zeros.T).T.copy().view(np.int32)
    return stored | {"weight_shape": np.array(matrix.shape, np.int64)}
