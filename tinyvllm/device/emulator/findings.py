"""Puts what the runtime found into words."""

import math
import signal
from collections.abc import Sequence

from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.abi import Outcome
from tinyvllm.device.emulator.build import Library
from tinyvllm.device.emulator.trace import MAX_ACCESSES
from tinyvllm.device.errors import DeviceError, KernelError

_CRASHES = {
    signal.SIGFPE: "divided an integer by zero",
    signal.SIGSEGV: "touched memory that does not exist, or overflowed its stack",
    signal.SIGBUS: "touched memory that does not exist, or overflowed its stack",
}


class Explainer:
    def __init__(self, kernel: str, library: Library, launch: abi.Launch) -> None:
        self.kernel, self.library, self.launch = kernel, library, launch
        self.finding: abi.Finding = launch.finding

    def error(self) -> BaseException:
        first, outcome = self.finding.first, Outcome(self.finding.outcome)
        if outcome is Outcome.NO_MEMORY:
            return DeviceError("The emulator could not reserve address space; check `ulimit -v`.")
        if self.finding.signal and not self.library.places(first.site):
            first.site = self.finding.second.site  # It was caught in a stub that has no line.
        block = _index(self.finding.block, self.launch.grid)
        where = f"In {self.kernel}, block {block}"
        if outcome is Outcome.INTERRUPTED:
            running = self._at(first, "was still running")
            return KeyboardInterrupt(f"{where}: {running}")
        kind, story = self._story(outcome)
        file, line = next(iter(self.library.places(first.site)), (None, None))
        thread = self._coordinates(first.thread)
        return KernelError(f"{where}: {story}", kind, thread, tuple(self.finding.block), file, line)

    def _story(self, outcome: Outcome) -> tuple[str, str]:
        finding, first, second = self.finding, self.finding.first, self.finding.second
        match outcome:
            case Outcome.OUT_OF_BOUNDS:
                return "out-of-bounds", "out of bounds.\n" + self._at(first, self._stray_access())
            case Outcome.MISALIGNED:
                return "misaligned", (
                    f"misaligned access.\n{self._at(first, self._access(first))}\n"
                    f"An access of {finding.bytes} bytes must start at an address that is a "
                    f"multiple of {finding.bytes}."
                )
            case Outcome.UNWRITTEN:
                action = f"read {self._element()}, which no thread of this block has written"
                return "unwritten", (
                    f"unwritten shared memory.\n{self._at(first, action)}\n"
                    "Shared memory starts out holding leftovers, not zeros."
                ) + (
                    " A copy counts only once it has been waited for."
                    if "start_copy" in self.library.source.text
                    else ""
                )
            case Outcome.RACE:
                return "race", (
                    f"a race in shared memory.\n{self._at(second, self._access(second))}\n"
                    f"{self._at(first, self._access(first))}\n"
                    "No __syncthreads() separates the two, so on a GPU either may come first.\n"
                    "(A barrier counts only if both threads reach it. In a loop, the two may "
                    "belong to different rounds.)"
                )
            case Outcome.SPLIT_BARRIER:
                return "divergent", (
                    f"a divergent barrier.\n{self._at(first, 'waits at one __syncthreads()')}\n"
                    f"{self._at(second, 'waits at another')}\n"
                    "Every thread of a block must reach the same one."
                )
            case Outcome.MISSED_BARRIER:
                return "divergent", (
                    f"a divergent barrier.\n{self._at(first, 'waits at __syncthreads()')}\n"
                    f"{self._name(second)} finished without reaching it. Every thread of a block "
                    "must, so keep barriers out of branches and loops that only some threads enter."
                )
            case Outcome.SPLIT_WARP:
                return "divergent", (
                    f"a divergent warp.\n{self._at(first, 'waits for the lanes in its mask')}\n"
                    f"{self._name(second)} never joins it with the same mask. A mask must name "
                    "exactly the lanes that make the call."
                )
            case Outcome.ABSENT_LANE:
                action = f"asked for the value of lane {second.thread % 32}"
                return "divergent", (
                    f"a divergent warp.\n{self._at(first, action)}\n"
                    "That lane takes no part in this shuffle: it has finished, is left out of the "
                    "mask, or does not exist. A GPU would deliver an undefined value."
                )
            case Outcome.TOO_MUCH_SHARED:
                action = f"brought the block's __shared__ arrays to {finding.offset:,} bytes"
                return "limit", (
                    f"too much shared memory.\n{self._at(first, action)}\n"
                    f"A block may declare 49,152 bytes, in at most {abi.MAX_SHARED_ARRAYS - 1} "
                    "arrays. Beyond that, use `extern __shared__`."
                )
            case Outcome.TRACE_FULL:
                return "limit", f"more than {MAX_ACCESSES:,} accesses. Trace a smaller launch."
            case Outcome.TRAPPED:
                return "crash", "a trap.\n" + self._at(first, "called __trap()")
            case _:
                cause = _CRASHES.get(finding.signal, "ran an illegal instruction")
                return "crash", "a crash.\n" + self._at(first, cause)

    def _coordinates(self, thread: int) -> tuple[int, int, int]:
        width, height, _ = self.launch.block
        return thread % width, thread // width % height, thread // (width * height)

    def _name(self, party: abi.Party) -> str:
        return f"Thread {_index(self._coordinates(party.thread), self.launch.block)}"

    def _at(self, party: abi.Party, action: str) -> str:
        lines = [self.library.source.quote(*place) for place in self.library.places(party.site)]
        return "\n".join([f"{self._name(party)} {action}", *dict.fromkeys(lines)])

    def _element(self) -> str:
        region = self.launch.regions[self.finding.region]
        first = self.finding.offset // region.element_bytes
        count = self.finding.bytes // region.element_bytes
        name: str = region.name.decode()
        if region.element_bytes == region.bytes and first == 0:
            return name
        return f"{name}[{first}]" if count <= 1 else f"{name}[{first}:{first + count}]"

    def _access(self, party: abi.Party) -> str:
        return f"{'wrote' if party.writes else 'read'} {self._element()}"

    def _stray_access(self) -> str:
        if self.finding.region < 0:
            verb = "wrote to" if self.finding.first.writes else "read from"
            return f"{verb} an address far from every array that the kernel was given"
        region = self.launch.regions[self.finding.region]
        unit = "bytes" if region.element_bytes == 1 else "elements"
        size = f"{region.name.decode()} has {region.bytes // region.element_bytes} {unit}"
        return f"{self._access(self.finding.first)}, but {size}"


def _index(coordinates: Sequence[int], sizes: Sequence[int]) -> str:
    """An index with as many dimensions as the launch has."""
    if math.prod(sizes[1:]) == 1:
        return str(coordinates[0])
    return str(tuple(coordinates[: 2 if sizes[2] == 1 else 3]))
