"""Every memory access of some launches, and what those accesses would cost on a GPU."""

import numpy as np

from tinyvllm.device.arrays import HostArray
from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.report import Report

MAX_ACCESSES = 8_000_000  # In one launch.
SECTOR_BYTES = 32
BANKS = 32

_ACCESS = np.dtype(
    [
        ("launch", "i4"),
        ("block", "i4"),
        ("thread", "i4"),
        ("barriers_passed", "i4"),
        ("request", "i8"),
        ("array", "O"),
        ("shared", "?"),
        ("index", "i8"),
        ("address", "i8"),
        ("bytes", "i4"),
        ("writes", "?"),
        ("line", "i4"),
    ]
)


class Trace:
    """What `traced()` saw.

    `barriers` counts each `__syncthreads()` once a block, and `shuffles` counts each shuffle, vote
    and `__syncwarp()` once a warp.
    """

    def __init__(self) -> None:
        self.launches = self.barriers = self.shuffles = 0
        self._accesses: HostArray = np.empty(0, _ACCESS)

    def accesses(self, array: str | None = None, writes: bool | None = None) -> HostArray:
        """One record an access, to all arrays or to the one with this name in the kernel.

        The fields are launch, block, thread, barriers_passed, request, array, shared, index (of
        the first element), address, bytes, writes and line. Accesses share a `request` if the
        lanes of a warp would make them together: the nth time that each runs one instruction.
        """
        chosen = self._accesses
        if array is not None:
            if array not in (names := set(chosen["array"])):
                raise ValueError(f"No kernel touched {array!r}; they touched {sorted(names)}")
            chosen = chosen[chosen["array"] == array]
        return chosen if writes is None else chosen[chosen["writes"] == writes]

    def requests(self, array: str | None = None, writes: bool | None = None) -> int:
        """How many loads and stores the warps sent to global memory."""
        chosen = self.accesses(array, writes)
        return len(np.unique(chosen["request"][~chosen["shared"]]))

    def sectors(self, array: str | None = None, writes: bool | None = None) -> int:
        """How many 32-byte sectors those requests asked for, before any help from a cache."""
        chosen = self.accesses(array, writes)
        chosen = chosen[~chosen["shared"]]
        return _count(_groups(chosen["request"], chosen["address"] // SECTOR_BYTES))

    def bank_conflicts(self, array: str | None = None, writes: bool | None = None) -> int:
        """How many extra passes shared memory needed, because a bank serves one word at a time."""
        chosen = self.accesses(array, writes)
        chosen = chosen[chosen["shared"]]
        # A pass moves at most 128 bytes, so wide accesses go half or a quarter of a warp at a time.
        lanes_at_once = BANKS * 4 // np.maximum(chosen["bytes"], 4)
        phase = _groups(chosen["request"], chosen["thread"] % 32 // lanes_at_once)
        word = chosen["address"] // 4
        _, distinct = np.unique(_groups(phase, word), return_index=True)
        phase, word = phase[distinct], word[distinct]
        bank = _groups(phase, word % BANKS)
        passes = np.zeros(_count(phase), np.int64)
        np.maximum.at(passes, phase, np.bincount(bank)[bank])
        return int((passes - 1).sum())

    def add(self, report: Report, raw: HostArray) -> None:
        """Append one launch, as the runtime recorded it."""
        launch, new = report.launch, np.empty(len(raw), _ACCESS)
        for field in ("block", "thread", "barriers_passed", "bytes", "writes"):
            new[field] = raw[field]
        new["launch"] = self.launches
        for number in np.unique(raw["region"]):
            region, rows = launch.regions[number], raw["region"] == number
            new["shared"][rows] = region.space == abi.Space.SHARED
            new["array"][rows] = region.name.decode()
            new["index"][rows] = raw["offset"][rows] // region.element_bytes
            new["address"][rows] = raw["offset"][rows] + region.start
        for site in np.unique(raw["site"]):
            places = report.places(int(site))
            new["line"][raw["site"] == site] = places[0][1] if places else 0

        instruction = _groups(raw["block"], raw["barriers_passed"], raw["site"])
        repeat = _occurrence(_groups(instruction, raw["thread"]))
        request = _groups(instruction, raw["thread"] // 32, repeat)
        new["request"] = request + _count(self._accesses["request"])
        self._accesses = np.concatenate([self._accesses, new])
        self.launches += 1
        self.barriers += launch.barriers
        self.shuffles += launch.shuffles


def _groups(*columns: HostArray) -> HostArray:
    """Number the distinct rows of these columns from 0, and return each row's number."""
    group = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, rank = np.unique(column, return_inverse=True)
        group = np.unique(group * len(values) + rank, return_inverse=True)[1]
    return group


def _count(group: HostArray) -> int:
    return int(group.max(initial=-1)) + 1


def _occurrence(group: HostArray) -> HostArray:
    """For each row, how many earlier rows are in the same group."""
    order = np.argsort(group, kind="stable")
    occurrence = np.empty_like(group)
    occurrence[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return occurrence
