"""The emulator's "device memory"."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinyvllm.device.arrays import Array, Shape

ALIGNMENT = 256  # As cudaMalloc gives.
_MARGIN = 4096  # Unused on both sides, so that a near miss cannot land in another array.
_POISON_LIMIT = 8 << 20  # Larger arrays are left untouched, so that unused pages cost nothing.


class EmulatedArray(np.ndarray[Any, Any]):
    """Marks an array as being on the device, so that code which forgets to_device() fails on a
    laptop just as it would on a GPU."""


def allocate(shape: Shape, dtype: DTypeLike) -> Array:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if any(size < 0 for size in sizes):
        raise ValueError(f"An array cannot have shape {sizes}")
    size = math.prod(sizes) * np.dtype(dtype).itemsize
    raw = np.empty(size + 2 * _MARGIN + ALIGNMENT, np.uint8)
    if size <= _POISON_LIMIT:
        raw.fill(0xFF)  # NaN or -1: fresh memory on a GPU is not zero either.
    start = _MARGIN + -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(sizes).view(EmulatedArray)
