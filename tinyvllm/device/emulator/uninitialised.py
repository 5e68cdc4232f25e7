"""Finds out whether a launch's result depends on a variable that was never given a value.

A compiler can only suspect it, and right code draws the same warning: NVIDIA's own broadcast sets
a value in one lane and then shuffles it. So checked code fills such variables with a pattern, a
launch under suspicion runs again with zeros in them, and it is reported only if the two differ.
What a shuffle gets from a lane that takes no part in it is judged in the same way.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tinyvllm.device.arrays import HostArray
from tinyvllm.device.emulator.abi import Launch, Outcome, Space
from tinyvllm.device.emulator.arguments import Given
from tinyvllm.device.emulator.findings import Explainer
from tinyvllm.device.emulator.report import Report, party_of
from tinyvllm.device.errors import KernelError

MOST_BYTES = 4 << 20  # That a launch may write, since they are copied beforehand.
_MAY_FOLLOW = {"OUT_OF_BOUNDS", "BAD_INDEX", "BAD_CAST", "BAD_SHIFT", "CRASHED"}
_PATTERNS = (b"\xfe\xfe", b"\xaa\xaa")  # g++'s, and clang++'s for integers. Its floats are NaN.
_STAND_INS = (0, 0x7777_7777_7777_7777, 0xF7F7_F7F7_F7F7_F7F7)  # Huge either way, in any type.


class Watch:
    """Made just before a launch."""

    def __init__(self, given: Sequence[Given]) -> None:
        self.arrays = {
            i: np.asarray(x.array) for i, x in enumerate(given) if x.space is Space.GLOBAL
        }
        if sum(each.nbytes for each in self.arrays.values()) > MOST_BYTES:
            self.arrays = {}
        self.before = self._save()

    def judge(self, report: Report, run_with_zeros: Callable[[], bool]) -> None:
        """`run_with_zeros` returns whether the launch finishes then."""
        outcome, after = Outcome(report.launch.finding.outcome), self._save()
        if not self.arrays or (outcome and outcome.name not in _MAY_FOLLOW):
            return
        if not (
            outcome
            or report.library.suspects
            or any(self._looks_left_over(x, after) for x in after)
        ):
            return
        effect = str(Explainer(report).error()).partition("\n")[2] if outcome else ""
        report.keep()
        self._restore(self.before)
        try:
            has_finished, other = run_with_zeros(), self._save()
        finally:
            self._restore(after)
        if has_finished and outcome:
            first = report.launch.finding.first
            raise _error(report, first.block, first.thread, first.site, effect)
        for index in (index for index in after if has_finished and after[index] != other[index]):
            found, zeroed = (np.frombuffer(x[index], np.uint8) for x in (after, other))
            offset, writes = int((found != zeroed).argmax()), report.first_writes()
            near = writes[(writes["region"] == index) & (writes["offset"] <= offset)]
            if len(near):  # Otherwise it was written through another array, which comes later.
                party = party_of(near[near["offset"].argmax()])
                action = (
                    f"wrote {report.element(index, offset, 1)}, which changes with its leftovers"
                )
                raise _error(
                    report, party.block, party.thread, party.site, report.tell(party, action)
                )

    def excuse_absent_lanes(self, stopped: Launch, run: Callable[[int | None], Launch]) -> Launch:
        """Returns a launch that went on, if what those lanes deliver makes no difference to it."""
        if not self.arrays:
            return stopped
        endings = set()
        for stand_in in _STAND_INS:
            self._restore(self.before)
            launch = run(stand_in)
            if launch.finding.outcome == Outcome.INTERRUPTED:
                return launch
            endings.add((launch.finding.outcome, *self._save().values()))
        if len(endings) == 1:
            return launch
        self._restore(self.before)
        return run(None)

    def _save(self) -> dict[int, bytes]:
        return {index: array.tobytes() for index, array in self.arrays.items()}

    def _restore(self, saved: dict[int, bytes]) -> None:
        for index, array in self.arrays.items():
            array[...] = np.frombuffer(saved[index], array.dtype).reshape(array.shape)

    def _looks_left_over(self, index: int, after: dict[int, bytes]) -> bool:
        dtype = self.arrays[index].dtype
        if after[index] == self.before[index] or dtype.names or dtype.itemsize not in (2, 4, 8):
            return False
        old, new = (np.frombuffer(x[index], f"u{dtype.itemsize}") for x in (self.before, after))
        written: HostArray = new[old != new]
        if dtype.kind in "iu":
            return any(
                (written >> (8 * dtype.itemsize - 16) == int.from_bytes(x)).any() for x in _PATTERNS
            )
        with np.errstate(all="ignore"):
            sizes = np.abs(written.view(dtype).astype(np.float32))
        return bool((~(sizes < 1e25) & (sizes != np.inf)).any())


def _error(report: Report, block: int, thread: int, site: int, effect: str) -> KernelError:
    suspects, source = report.library.suspects[:3], report.library.source
    uses = [
        f"`{name}` may be used before it has one\n{source.quote(file, line)}"
        for name, file, line in suspects
    ]
    message = "\n".join(
        [
            f"{report.where(block)}: an uninitialised value.",
            "A variable or a local array is read before it has been given a value.",
            *uses,
            effect,
            "A variable starts out holding leftovers, not zero.",
        ]
    )
    file, line = next(iter([*(x[1:] for x in suspects), *report.places(site)]), (None, None))
    return KernelError(message, "unwritten", report.thread(thread), report.block(block), file, line)
