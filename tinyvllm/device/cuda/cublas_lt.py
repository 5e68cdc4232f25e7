"""`cublasLtMatmul`, for FP8: `cublasGemmEx` takes no scales."""

import contextlib
import ctypes
import functools
from typing import Any

from tinyvllm.device.arrays import Array
from tinyvllm.device.base import Fp8Gemm
from tinyvllm.device.cuda.libraries import load_library
from tinyvllm.device.errors import DeviceError

_CUDA_R_32F, _CUDA_R_16BF, _CUDA_R_8F_E4M3 = 0, 14, 28
_COMPUTE_32F = 68
_TRANSPOSE_A, _FAST_ACCUM = 3, 25
_A_SCALES, _B_SCALES, _A_SCALE_MODE, _B_SCALE_MODE = 17, 18, 31, 32
_OUTER_VECTOR = 3  # A scale for each row of A, or for each column of B.
_FIRST_WITH_VECTORS = 120900
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)


class CublasLt:
    def __init__(self, workspace: Array) -> None:
        # cuBLAS is built on cuBLASLt, so a search in it finds the one of the same release.
        self._library, self._workspace = load_library("cublas"), workspace

    @functools.cached_property
    def scales_rows(self) -> bool:
        return bool(self._library.cublasLtGetVersion() >= _FIRST_WITH_VECTORS)

    @functools.cached_property
    def _handle(self) -> ctypes.c_void_p:
        self._call("cublasLtCreate", ctypes.byref(handle := ctypes.c_void_p()))
        return handle

    def fp8_gemm(self, call: Fp8Gemm, stream: int) -> None:
        """As in `linear`, cuBLAS sees every matrix transposed, so A is the weight."""
        with contextlib.ExitStack() as stack:

            def make(kind: str, *arguments: Any) -> ctypes.c_void_p:
                made = ctypes.c_void_p()
                self._call(f"cublasLt{kind}Create", ctypes.byref(made), *arguments)
                stack.callback(self._call, f"cublasLt{kind}Destroy", made)
                return made

            def matrix(array: Array, kind: int) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
                columns, rows = map(ctypes.c_int64, array.shape)
                return _address(array), make("MatrixLayout", kind, rows, columns, rows)

            product = make("MatmulDesc", _COMPUTE_32F, _CUDA_R_32F)
            settings: dict[int, Any] = {
                _TRANSPOSE_A: ctypes.c_int(1),
                _FAST_ACCUM: ctypes.c_int8(1),  # Sums stay in the tensor cores: 9% off a layer.
                _A_SCALE_MODE: ctypes.c_int(_OUTER_VECTOR),
                _B_SCALE_MODE: ctypes.c_int(_OUTER_VECTOR),
                _A_SCALES: _address(call.weight_scales),
                _B_SCALES: _address(call.x_scales),
            }
            for key, value in settings.items():
                size = ctypes.c_size_t(ctypes.sizeof(value))
                self._call(
                    "cublasLtMatmulDescSetAttribute", product, key, ctypes.byref(value), size
                )
            out = matrix(call.out, _CUDA_R_16BF)
            self._call(
                "cublasLtMatmul",
                self._handle,
                product,
                ctypes.byref(_ONE),
                *matrix(call.weight, _CUDA_R_8F_E4M3),
                *matrix(call.x, _CUDA_R_8F_E4M3),
                ctypes.byref(_ZERO),
                *out,
                *out,
                None,  # cuBLAS chooses the algorithm.
                _address(self._workspace),
                ctypes.c_size_t(self._workspace.nbytes),
                ctypes.c_void_p(stream),
            )

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise DeviceError(f"{function} failed with cuBLAS status {status}")


def _address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.data.ptr)
