"""Device arrays, and the test that a launcher applies to each one it is given."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

bf16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)

# A CuPy array on a GPU and a NumPy array on the emulator. The two have no common base class.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]
Shape: TypeAlias = int | tuple[int, ...]


def expect(
    name: str, array: Array, dtype: DTypeLike, shape: tuple[int | None, ...]
) -> tuple[int, ...]:
    """Return the array's shape, or raise if a kernel would misread it. None matches any size."""
    if not hasattr(array, "flags"):
        raise TypeError(f"{name} must be a device array, not {type(array).__name__}")
    if array.dtype != dtype:
        raise TypeError(f"{name} must hold {np.dtype(dtype)}, not {array.dtype}")
    found: tuple[int, ...] = array.shape
    if found != shape and (
        len(found) != len(shape)
        or any(want not in (None, have) for want, have in zip(shape, found, strict=True))
    ):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'any')}, not {found}")
    expect_contiguous(name, array)
    return found


def expect_contiguous(name: str, array: Array) -> None:
    if not array.flags.c_contiguous:
        raise ValueError(
            f"{name} is a strided view (shape {array.shape}, strides {array.strides}). A kernel "
            "receives only the address of the first element, so pass a contiguous copy."
        )
