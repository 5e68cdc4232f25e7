"""Lends a launch's GPU arrays to the emulator."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tinyvllm.device.base import Device
from tinyvllm.device.emulator.memory import ALIGNMENT, allocate


@contextlib.contextmanager
def mirrored(device: Device, arguments: Sequence[Any]) -> Iterator[list[Any]]:
    """Yield the arguments with host copies in place of arrays; copy them back afterwards.

    Arrays that overlap on the GPU overlap in the same way on the host, and each keeps its
    alignment, so that the emulator sees what the GPU would have seen.
    """
    arrays = [index for index, argument in enumerate(arguments) if device.owns(argument)]
    spans: list[list[int]] = []  # Disjoint [start, end) ranges of GPU addresses.
    for index in sorted(arrays, key=lambda index: device.address(arguments[index])):
        start = device.address(arguments[index])
        end = start + arguments[index].nbytes
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])

    copies = list(arguments)
    for start, end in spans:
        origin = start - start % ALIGNMENT
        host = allocate(end - origin, np.uint8)
        for index in arrays:
            array = arguments[index]
            if start <= (address := device.address(array)) <= end - array.nbytes:
                window = host[address - origin :][: array.nbytes]
                copies[index] = window.view(array.dtype).reshape(array.shape)
                copies[index][...] = device.download(array)
    yield copies
    for index in arrays:
        device.upload(arguments[index], copies[index])
