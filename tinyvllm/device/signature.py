"""Reads kernels' parameter lists from their source, so that each launch can be checked."""

import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyvllm.device.arrays import Array, bf16, expect_contiguous
from tinyvllm.device.base import Device
from tinyvllm.device.errors import CompileError
from tinyvllm.device.source import blank_comments

_NUMBERS: dict[str, np.dtype[Any]] = {
    spelling: np.dtype(dtype)
    for dtype, spellings in {
        "bool": "bool",
        "int8": "int8_t, signed char",
        "uint8": "uint8_t, unsigned char",
        "int16": "int16_t, short",
        "uint16": "uint16_t, unsigned short",
        "int32": "int32_t, int",
        "uint32": "uint32_t, unsigned, unsigned int",
        "int64": "int64_t, long, long long",
        "uint64": "uint64_t, size_t, unsigned long, unsigned long long",
        "float32": "float",
        "float64": "double",
    }.items()
    for spelling in spellings.split(", ")
}
# What an array must hold to be seen through a pointer to this type, and how it must be aligned.
_POINTEES: dict[str, tuple[np.dtype[Any] | None, int]] = {
    **{spelling: (dtype, dtype.itemsize) for spelling, dtype in _NUMBERS.items()},
    "bf16": (bf16, 2),
    "bf16x8": (bf16, 16),
    "float2": (np.dtype("float32"), 8),
    "float4": (np.dtype("float32"), 16),
    "int4": (None, 16),
    "uint4": (None, 16),
}
_BOUNDS = r"(?:__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
_KERNEL = re.compile(
    rf"(template\s*<[^;{{}}]*>\s*)?__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*\(([^()]*)\)\s*\{{"
)
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict"}


@dataclass(frozen=True)
class Parameter:
    name: str
    label: str  # How errors refer to it.
    is_pointer: bool
    dtype: np.dtype[Any] | None  # None for a pointer to a struct, which may view any array.
    alignment: int = 1

    def accept(self, value: Any, device: Device) -> Any:
        """Return `value` as the kernel must receive it, or raise."""
        return self._array(value, device) if self.is_pointer else self._number(value)

    def _array(self, array: Array, device: Device) -> Array:
        if not device.owns(array):
            if isinstance(array, np.ndarray):
                raise TypeError(f"{self.label} is in host memory; copy it with to_device() first")
            raise TypeError(f"{self.label} needs a device array, not {type(array).__name__}")
        if self.dtype is not None and array.dtype != self.dtype:
            raise TypeError(f"{self.label} needs an array of {self.dtype}, not of {array.dtype}")
        expect_contiguous(self.label, array)
        if device.address(array) % self.alignment:
            raise ValueError(f"{self.label} must start at a multiple of {self.alignment} bytes")
        return array

    def _number(self, value: Any) -> Any:
        assert self.dtype is not None
        whole = self.dtype.kind != "f"
        if not isinstance(value, (numbers.Integral, np.bool_) if whole else numbers.Real):
            wanted = "an integer" if whole else "a number"
            raise TypeError(f"{self.label} needs {wanted}, not {type(value).__name__}")
        try:
            return self.dtype.type(int(value) if whole else value)  # type: ignore[arg-type]
        except OverflowError:
            raise ValueError(f"{self.label} cannot hold {value}") from None


def find_kernels(text: str) -> dict[str, tuple[Parameter, ...]]:
    """Return the parameters of every `__global__` function that the text defines."""
    kernels = {}
    for template, name, parameters in _KERNEL.findall(blank_comments(text)):
        if template:
            raise CompileError(
                f"{name} is a template, and Python could not choose its arguments. Make it a "
                "__device__ function and call it from a plain kernel, or use a define."
            )
        declarations = [] if parameters.strip() in ("", "void") else parameters.split(",")
        kernels[name] = tuple(_parameter(name, " ".join(each.split())) for each in declarations)
    return kernels


def _parameter(kernel: str, declaration: str) -> Parameter:
    words = re.findall(r"\w+", declaration.partition("[")[0])
    *type_words, name = [word for word in words if word not in _QUALIFIERS] or [""]
    spelling, label = " ".join(type_words), f"`{declaration}` of {kernel}"
    if "*" in declaration or "[" in declaration:
        return Parameter(name, label, True, *_POINTEES.get(spelling, (None, 1)))
    if spelling not in _NUMBERS or "&" in declaration:
        raise CompileError(
            f"{label} cannot be passed from Python. A kernel's parameters must be pointers or "
            "plain numbers such as int and float, each with a name, separated by commas."
        )
    return Parameter(name, label, False, _NUMBERS[spelling])
