"""`cublasGemmEx`, called directly: CuPy's wrappers refuse to run during graph capture."""

import ctypes
from typing import Any

from tinyvllm.device.arrays import Array, bf16
from tinyvllm.device.base import Gemm
from tinyvllm.device.cuda.libraries import load_library
from tinyvllm.device.errors import DeviceError

WORKSPACE_BYTES = 32 << 20  # What NVIDIA recommends for Hopper, and ample for older chips.

_CUDA_R_32F, _CUDA_R_16BF = 0, 14
_COMPUTE_32F = 68
_GEMM_DEFAULT = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_ONE, _ZERO = ctypes.c_float(1), ctypes.c_float(0)


class Cublas:
    def __init__(self, workspace: Array) -> None:
        self._library = load_library("cublas")
        self._library.cublasGetStatusString.restype = ctypes.c_char_p
        self._workspace = workspace
        self._stream: int | None = None
        self._handle = ctypes.c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        # Otherwise a product that cuBLAS splits along k may add up its parts in bf16.
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)

    def gemm(self, call: Gemm, stream: int) -> None:
        if stream != self._stream:
            self._use_stream(stream)
        self._call(
            "cublasGemmEx",
            self._handle,
            *map(int, (call.transpose_a, call.transpose_b, call.m, call.n, call.k)),
            ctypes.byref(_ONE),
            *_matrix(call.a, call.lda),
            *_matrix(call.b, call.ldb),
            ctypes.byref(_ZERO),
            *_matrix(call.c, call.ldc),
            _COMPUTE_32F,
            _GEMM_DEFAULT,
        )

    def _use_stream(self, stream: int) -> None:
        self._call("cublasSetStream_v2", self._handle, ctypes.c_void_p(stream))
        # A change of stream drops the workspace. Without one, cuBLAS allocates inside a graph.
        address, size = self._workspace.data.ptr, self._workspace.nbytes
        self._call(
            "cublasSetWorkspace_v2", self._handle, ctypes.c_void_p(address), ctypes.c_size_t(size)
        )
        self._stream = stream

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            reason = self._library.cublasGetStatusString(status).decode()
            raise DeviceError(f"{function} failed: {reason}")


def _matrix(array: Array, leading: int) -> tuple[ctypes.c_void_p, int, int]:
    kind = _CUDA_R_16BF if array.dtype == bf16 else _CUDA_R_32F
    return ctypes.c_void_p(array.data.ptr), kind, int(leading)
