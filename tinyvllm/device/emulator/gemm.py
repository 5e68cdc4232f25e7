"""NumPy standing in for cuBLAS."""

import ctypes

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from tinyvllm.device.arrays import Array, HostArray
from tinyvllm.device.base import Fp8Gemm, Gemm
from tinyvllm.device.emulator.build import load_runtime

_FEW_ROWS = 12  # Up to here, the native loop beats widening the weights for BLAS.
_SLAB_ELEMENTS = 1 << 18  # Widened at a time, so that no float copy of a model ever exists.


def gemm(call: Gemm) -> None:
    # A column-major matrix is its own transpose in row-major order, so in NumPy's terms the
    # product is c = b @ a.T with these shapes: c (n, m), b (n, k), a (m, k).
    m, n, k = call.m, call.n, call.k
    a = _rows(call.a, m, k, call.lda) if call.transpose_a else _rows(call.a, k, m, call.lda).T
    b = _rows(call.b, k, n, call.ldb).T if call.transpose_b else _rows(call.b, n, k, call.ldb)
    x = b.astype(np.float32)
    product = np.empty((n, m), np.float32)
    with np.errstate(all="ignore"):  # Like a GPU, pass NaN and infinity on in silence.
        if n <= _FEW_ROWS and k % 16 == 0 and a.flags.c_contiguous:
            arrays = product, x[:, 0::2].copy(), x[:, 1::2].copy(), a
            addresses = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
            load_runtime().emu_matvec(*addresses, *map(ctypes.c_int64, (n, m, k)))
        else:
            step = max(64, _SLAB_ELEMENTS // k)
            for start in range(0, m, step):
                slab = a[start : start + step].astype(np.float32)
                np.matmul(x, slab.T, out=product[:, start : start + step])
        _rows(call.c, n, m, call.ldc)[...] = product


def fp8_gemm(call: Fp8Gemm) -> None:
    out, x, x_scales, weight, weight_scales = map(np.asarray, call)
    values = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    x, step = values.take(x), max(64, _SLAB_ELEMENTS // x.shape[1])
    with np.errstate(all="ignore"):
        for start in range(0, len(weight), step):
            rows = slice(start, start + step)
            product = x @ values.take(weight[rows]).T
            out[:, rows] = product * x_scales * weight_scales[rows].T


def _rows(array: Array, rows: int, width: int, stride: int) -> HostArray:
    flat = np.asarray(array).reshape(-1)
    if stride == width:
        return flat[: rows * width].reshape(rows, width)
    words = flat.view(f"u{flat.itemsize}")  # as_strided cannot describe bf16.
    strided = as_strided(words, (rows, width), (stride * flat.itemsize, flat.itemsize))
    return strided.view(flat.dtype)
