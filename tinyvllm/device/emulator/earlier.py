"""What the latest launch wrote. A kernel that starts early must leave that alone until it waits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tinyvllm.device.arrays import HostArray
from tinyvllm.device.emulator.abi import Space
from tinyvllm.device.emulator.arguments import Given


class Writes(NamedTuple):
    starts: HostArray  # As addresses on the device, which may be a GPU.
    sizes: HostArray
    tell: Callable[[int, str], str]  # Who made this write, to the element that has this name.


class Overlap(NamedTuple):
    spans: HostArray  # A row of start and size, on the host, for each write that is in reach.
    given: list[Given]
    tell: Callable[[int, str], str]  # By the row of `spans`.


_latest: Callable[[], Writes] | None = None


def remember(writes: Callable[[], Writes] | None) -> None:
    """`writes` is called only if the very next launch is early."""
    global _latest
    _latest = writes


def forget() -> None:
    """Everything launched so far has finished."""
    remember(None)


def remember_gemm(start: int, size: int) -> None:
    remember(lambda: Writes(np.array([start]), np.array([size]), lambda _, x: f"gemm wrote {x}"))


def overlap_with(given: Sequence[Given], addresses: Sequence[int]) -> Overlap | None:
    """`addresses` say where each of the arrays is on the device."""
    if _latest is None or not given:
        return None
    writes, rows, tracked = _latest(), [], []
    for each, address in zip(given, addresses, strict=True):
        starts = np.maximum(writes.starts, address)
        ends = np.minimum(writes.starts + writes.sizes, address + each.array.nbytes)
        inside = np.flatnonzero(starts < ends)
        columns = (starts - address + each.start)[inside], (ends - starts)[inside], inside
        rows.append(np.column_stack(columns))
        tracked.append(each._replace(space=Space.GLOBAL) if len(inside) else each)
    table = np.concatenate(rows).astype(np.uint64)
    return Overlap(table[:, :2].copy(), tracked, lambda row, x: writes.tell(int(table[row, 2]), x))
