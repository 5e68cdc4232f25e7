"""Lends a launch's GPU arrays to the emulator."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tinyvllm.device.arrays import Array, HostArray
from tinyvllm.device.base import Device
from tinyvllm.device.emulator.memory import ALIGNMENT, allocate


@contextlib.contextmanager
def mirrored(device: Device, arrays: Sequence[Array]) -> Iterator[list[HostArray]]:
    """Yield a host copy of each array, and copy them back afterwards.

    Arrays that overlap on the GPU overlap in the same way on the host, and each keeps its
    alignment, so that the emulator sees what the GPU would have seen.
    """
    spans: list[list[int]] = []  # Disjoint [start, end) ranges of GPU addresses.
    for array in sorted(arrays, key=device.address):
        start = device.address(array)
        end = start + array.nbytes
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])

    copies = list(arrays)
    for start, end in spans:
        origin = start - start % ALIGNMENT
        host = allocate(end - origin, np.uint8)
        for index, array in enumerate(arrays):
            if start <= (address := device.address(array)) <= end - array.nbytes:
                window = host[address - origin :][: array.nbytes]
                copies[index] = window.view(array.dtype).reshape(array.shape)
                copies[index][...] = device.download(array)
    yield copies
    for array, copy in zip(arrays, copies, strict=True):
        device.upload(array, copy)
