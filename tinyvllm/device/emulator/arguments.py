"""Lays out a launch's arguments for the runtime, and lists the memory that it may touch."""

from collections.abc import Sequence
from typing import NamedTuple

from tinyvllm.device.arrays import HostArray
from tinyvllm.device.emulator.abi import MAX_GIVEN_REGIONS, Region, Space
from tinyvllm.device.errors import DeviceError
from tinyvllm.device.program import Program
from tinyvllm.device.signature import Packed

_SPACES = {"device": Space.GLOBAL, "constant": Space.CONSTANT, "shared": Space.SHARED}


class Given(NamedTuple):
    """An argument's array, or a variable."""

    name: str
    array: HostArray
    element_bytes: int
    space: Space
    is_argument: bool

    @property
    def start(self) -> int:
        return int(self.array.ctypes.data)

    def overlaps(self, other: "Given") -> bool:
        return (
            self.start < other.start + other.array.nbytes
            and other.start < self.start + self.array.nbytes
        )

    def region(self) -> Region:
        sizes = self.array.nbytes, self.element_bytes
        return Region(self.start, *sizes, self.name.encode(), self.space, self.is_argument)


def words_of(arguments: Sequence[Packed]) -> bytes:
    """Word i is argument i, or for a larger one, the number of the word at which it starts."""
    head, tail = [], b""
    first = len(arguments) + len(arguments) % 2
    for each in arguments:
        data = each.with_addresses(x.array.ctypes.data for x in each.arrays)
        if len(data) > 8:
            data, tail = (first + len(tail) // 8).to_bytes(8, "little"), tail + _padded(data, 16)
        head.append(_padded(data, 8))
    return _padded(b"".join(head), 16) + tail


def given_to(program: Program, arguments: Sequence[Packed]) -> list[Given]:
    given = [
        Given(
            x.name,
            array,
            array.itemsize,
            Space.READ_ONLY if x.type.is_const else Space.GLOBAL,
            True,
        )
        for each in arguments
        for _, x, array in each.arrays
    ]
    given += [
        Given(name, each.array, each.element_bytes, _SPACES[each.kind], False)
        for name, each in program.variables.items()
    ]
    if len(given) > MAX_GIVEN_REGIONS:
        raise DeviceError(f"The emulator follows at most {MAX_GIVEN_REGIONS} arrays and variables")
    # A const pointer is no promise, if another pointer leads to the same memory.
    writable = [each for each in given if each.space is Space.GLOBAL]
    return [
        x._replace(space=Space.GLOBAL) if x.is_argument and any(map(x.overlaps, writable)) else x
        for x in given
    ]


def _padded(data: bytes, multiple: int) -> bytes:
    return data + bytes(-len(data) % multiple)
