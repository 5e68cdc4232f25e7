"""A source as one device has compiled it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tinyvllm.device.arrays import Array
from tinyvllm.device.describing import CType, Entry, read_facts
from tinyvllm.device.errors import CompileError
from tinyvllm.device.signature import Parameter, parameters_of

MOST_CONSTANT_BYTES = 64 << 10

View = Callable[[Any, tuple[int, ...], np.dtype[Any]], Array]


class Variable(NamedTuple):
    kind: str  # "device", "constant" or "shared".
    array: Array
    element_bytes: int


class Program:
    def __init__(self, compiled: Iterable[tuple[Entry, Iterable[int], Any]], view: View) -> None:
        """Each entry comes with its facts, and with the device's own handle for it.

        `view` makes an array of the memory that a variable's handle stands for.
        """
        self.parameters: dict[str, tuple[Parameter, ...]] = {}
        self.handles: dict[str, Any] = {}
        self.variables: dict[str, Variable] = {}
        for entry, facts, handle in compiled:
            kind = entry.declaration.kind if entry.declaration else "kernel"
            if (described := read_facts(facts)) is None or described.is_const:
                continue
            if kind == "kernel":
                self.parameters[entry.name] = parameters_of(entry, described)
                self.handles[entry.name] = handle
            else:
                shape, dtype, element_bytes = _layout(described)
                self.variables[entry.name] = Variable(
                    kind, view(handle, shape, dtype), element_bytes
                )
        constants = sum(x.array.nbytes for x in self.variables.values() if x.kind == "constant")
        if constants > MOST_CONSTANT_BYTES:
            raise CompileError(
                f"The __constant__ variables take {constants:,} bytes, and a GPU has "
                f"{MOST_CONSTANT_BYTES:,}. Make the largest __device__, or pass it as an argument."
            )


def _layout(described: CType) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """A float4 is seen as four floats, and a struct of mixed types as bytes."""
    shape: list[int] = []
    while described.parts:
        shape, described = [*shape, described.length], described.parts[0]
    dtype = np.dtype(np.uint8) if described.dtype is None else described.dtype
    lanes = described.size // dtype.itemsize
    return (*shape, *[lanes] * (lanes > 1)), dtype, described.size
