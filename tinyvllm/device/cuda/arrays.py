"""CuPy's arrays, and a stand-in for the FP8 dtypes that it lacks."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinyvllm.device.arrays import Array, Shape


def device_array(shape: Shape, dtype: DTypeLike, memory: Any = None) -> Array:
    """In new memory, unless some is given."""
    import cupy

    if np.dtype(dtype).name.startswith("float8"):
        return _bytes_seen_as(np.dtype(dtype))(shape, np.uint8, memory)
    return cupy.ndarray(shape, dtype, memory)


@functools.cache
def _bytes_seen_as(dtype: np.dtype[Any]) -> Any:
    """CuPy itself sees uint8. Slices keep the class, and a view as another dtype drops it."""
    import cupy

    def view(array: Array, other: DTypeLike | None = None, kind: type | None = None) -> Array:
        if other is None:  # This is how CuPy makes a slice.
            return cupy.ndarray.view(array, None, kind)
        return device_array(array.shape, np.uint8, array.data).view(other)

    return type(f"{dtype.name}_array", (cupy.ndarray,), {"dtype": dtype, "view": view})
