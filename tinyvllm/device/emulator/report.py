"""A launch that has ended, and the way back from its numbers to threads, lines and elements."""

import ctypes
import math
from collections.abc import Callable, Sequence

import numpy as np

from tinyvllm.device.arrays import HostArray
from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.build import Library, load_runtime
from tinyvllm.device.emulator.earlier import Writes


class Report:
    """It reads the runtime's own tables, and so needs `keep` to outlive the next launch."""

    def __init__(
        self,
        kernel: str,
        library: Library,
        launch: abi.Launch,
        tell_earlier: Callable[[int, str], str] | None = None,
    ) -> None:
        self.kernel, self.library, self.launch = kernel, library, launch
        self.tell_earlier = tell_earlier
        self._sites = abi.Sites.in_dll(load_runtime(), "emu_sites")
        self._writes: bytes | None = None

    def places(self, site: int) -> list[tuple[str, int]]:
        """The file and line of a site, then of each call that led there."""
        return self.library.places(self._sites[site]) if site else []

    def thread(self, number: int) -> tuple[int, int, int]:
        return _coordinates(number, self.launch.block)

    def block(self, number: int) -> tuple[int, int, int]:
        return _coordinates(number, self.launch.grid)

    def where(self, block: int) -> str:
        return f"In {self.kernel}, block {_index(self.block(block), self.launch.grid)}"

    def name(self, party: abi.Party, with_block: bool = False) -> str:
        block = f" of block {_index(self.block(party.block), self.launch.grid)}" * with_block
        return f"Thread {_index(self.thread(party.thread), self.launch.block)}{block}"

    def tell(self, party: abi.Party, action: str, with_block: bool = False) -> str:
        lines = [self.library.source.quote(*place) for place in self.places(party.site)]
        return "\n".join([f"{self.name(party, with_block)} {action}", *dict.fromkeys(lines)])

    def element(self, number: int, offset: int, size: int) -> str:
        region = self.launch.regions[number]
        first, count = offset // region.element_bytes, size // region.element_bytes
        name: str = region.name.decode()
        if region.element_bytes == region.bytes and first == 0:
            return name
        return f"{name}[{first}]" if count <= 1 else f"{name}[{first}:{first + count}]"

    def keep(self) -> None:
        """Copy what the next launch would overwrite."""
        if self._writes is None:
            size = self.launch.write_count * abi.ACCESS.itemsize
            self._writes = ctypes.string_at(self.launch.writes, size) if size else b""
            self._sites = abi.Sites.from_buffer_copy(self._sites)

    def first_writes(self) -> HostArray:
        """The first write to each place in global memory."""
        self.keep()
        return np.frombuffer(self._writes or b"", abi.ACCESS)

    def writes(self, addresses: Sequence[int]) -> Writes:
        """`addresses` say where each region is on the device."""
        writes = self.first_writes()

        def tell(index: int, element: str) -> str:
            action = f"wrote {element} in {self.kernel}, the kernel before"
            return self.tell(party_of(writes[index]), action, with_block=True)

        starts = np.array(addresses, np.int64)[writes["region"]] + writes["offset"]
        return Writes(starts, writes["bytes"].astype(np.int64), tell)


def party_of(access: np.void) -> abi.Party:
    return abi.Party(
        int(access["thread"]), int(access["site"]), abi.Kind.WRITE, int(access["block"])
    )


def _coordinates(number: int, sizes: Sequence[int]) -> tuple[int, int, int]:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])


def _index(coordinates: Sequence[int], sizes: Sequence[int]) -> str:
    """An index with as many dimensions as the launch has."""
    if math.prod(sizes[1:]) == 1:
        return str(coordinates[0])
    return str(tuple(coordinates[: 2 if sizes[2] == 1 else 3]))
