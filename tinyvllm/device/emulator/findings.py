"""Puts what the runtime found into words."""

import re
import signal

from tinyvllm.device.declarations import blank_comments
from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.abi import Kind, Outcome, Space
from tinyvllm.device.emulator.report import Report
from tinyvllm.device.emulator.trace import MAX_ACCESSES
from tinyvllm.device.errors import DeviceError, KernelError, too_many_threads

_CRASHES = {
    signal.SIGFPE: "divided an integer by zero, or the lowest integer by -1",
    signal.SIGSEGV: "touched memory that does not exist, or overflowed its stack",
    signal.SIGBUS: "touched memory that does not exist, or overflowed its stack",
}
_VERBS = {
    Kind.READ: "read",
    Kind.POLL: "read",
    Kind.COUNT: "atomically updated",
    Kind.SWAP: "atomically updated",
}
_NO_BARRIER = (
    "No __syncthreads() separates the two, so on a GPU either may come first.\n"
    "(A barrier counts only if both threads reach it. In a loop, the two may belong to different "
    "rounds.)"
)
_NO_MBARRIER = (
    "Nor does an mbarrier: the first thread must arrive after its access, and the second must "
    "wait for that phase. A wgmma goes on reading until it has been waited for."
)
_NO_ORDER = "Blocks run in any order, and __syncthreads() does not reach from one to another."
_NO_FENCE = (
    "If a counter or a flag is meant to announce the store, a __threadfence() must come between "
    "the two. So must a __syncthreads(), if another thread announces it."
)
_OWN_ELEMENT = "If each block should have elements of its own, the index must use blockIdx."
_ONE_ELEMENT = "If many threads must update one element, they need an atomic, such as atomicAdd."


class Explainer:
    def __init__(self, report: Report) -> None:
        self.report, self.launch = report, report.launch
        self.finding: abi.Finding = report.launch.finding

    def error(self) -> BaseException:
        report, first, outcome = self.report, self.finding.first, Outcome(self.finding.outcome)
        if outcome is Outcome.NO_MEMORY:
            return DeviceError("The emulator could not reserve address space; check `ulimit -v`.")
        if outcome is Outcome.TOO_MANY_THREADS:
            return too_many_threads(report.kernel, self.finding.offset, tuple(self.launch.block))
        if self.finding.signal and not report.places(first.site):
            first.site = self.finding.second.site  # It was caught in a stub that has no line.
        where = report.where(first.block)
        if outcome is Outcome.INTERRUPTED:
            return KeyboardInterrupt(f"{where}: {report.tell(first, 'was still running')}")
        found = self._memory(outcome) or self._waiting(outcome) or self._hopper(outcome)
        kind, story = found or self._other(outcome)
        file, line = next(iter(report.places(first.site)), (None, None))
        thread, block = report.thread(first.thread), report.block(first.block)
        return KernelError(f"{where}: {story}", kind, thread, block, file, line)

    def _memory(self, outcome: Outcome) -> tuple[str, str] | None:
        finding = self.finding
        match outcome:
            case Outcome.OUT_OF_BOUNDS:
                return "out-of-bounds", "out of bounds.\n" + self._did(self._stray_access())
            case Outcome.BAD_INDEX:
                size = re.findall(r"\[(\d+)\]", self._type())[:1] or ["0"]
                action = f"used index {finding.offset} of an array that has {size[0]} elements"
                return "out-of-bounds", f"out of bounds.\n{self._did(action)}"
            case Outcome.MISALIGNED:
                return "misaligned", (
                    f"misaligned access.\n{self._did(self._access(finding.first))}\n"
                    f"An access of {finding.bytes} bytes must start at an address that is a "
                    f"multiple of {finding.bytes}."
                )
            case Outcome.UNWRITTEN:
                action = f"read {self._element()}, which no thread of this block has written"
                has_copies = "start_copy" in self.report.library.source.text
                return "unwritten", (
                    f"unwritten shared memory.\n{self._did(action)}\n"
                    "Shared memory starts out holding leftovers, not zeros."
                ) + " A copy counts only once it has been waited for." * has_copies
            case Outcome.WROTE_CONSTANT:
                return "crash", (
                    f"a write to __constant__ memory.\n{self._did(self._access(finding.first))}\n"
                    "Only Python can set it, with upload()."
                )
            case Outcome.LOCAL_ATOMIC:
                return "crash", (
                    f"an atomic on a local variable.\n{self._did('gave it the address of one')}\n"
                    "Atomics work only on global and shared memory."
                )
            case Outcome.RACE:
                return "race", self._race()
        return None

    def _race(self) -> str:
        report, first, second = self.report, self.finding.first, self.finding.second
        if second.kind == Kind.EARLIER_KERNEL and report.tell_earlier:
            return (
                "a race with the kernel before.\n"
                f"{report.tell_earlier(second.block, self._element())}\n"
                f"{self._did(self._access(first))}\nThis launch is `.pdl`, so that kernel may "
                "still be running. Call wait_for_earlier_kernels() or "
                "cudaGridDependencySynchronize() first."
            )
        is_shared = self.launch.regions[self.finding.region].space == Space.SHARED
        is_apart = first.block != second.block
        both = [report.tell(each, self._access(each), is_apart) for each in (second, first)]
        space = "shared" if is_shared else "global"
        lines = [f"a race in {space} memory.", *both, _NO_ORDER if is_apart else _NO_BARRIER]
        if is_shared:
            has_mbarriers = "emu_mbarrier" in report.library.source.text
            return "\n".join(lines + [_NO_MBARRIER] * has_mbarriers)
        is_twin = is_apart and second.block == 0 and first.thread == second.thread
        is_one_line = report.places(first.site) == report.places(second.site)
        lines += [_OWN_ELEMENT] * (is_one_line and is_twin)
        is_news = second.kind == Kind.WRITE and _VERBS.get(first.kind) == "read"
        code = blank_comments("".join(report.library.source.files.values()))
        if re.search(r"\b(atomic[A-Z]|volatile\b)", code) and is_news and not is_one_line:
            lines.append(_NO_FENCE)
        return "\n".join(lines + [_ONE_ELEMENT] * (is_one_line and first.kind == Kind.READ))

    def _waiting(self, outcome: Outcome) -> tuple[str, str] | None:
        report, second = self.report, self.finding.second
        match outcome:
            case Outcome.SPLIT_BARRIER:
                return "divergent", (
                    f"a divergent barrier.\n{self._did('waits at one __syncthreads()')}\n"
                    f"{report.tell(second, 'waits at another')}\n"
                    "Every thread of a block must reach the same one."
                )
            case Outcome.MISSED_BARRIER:
                return "divergent", (
                    f"a divergent barrier.\n{self._did('waits at __syncthreads()')}\n"
                    f"{report.name(second)} finished without reaching it. Every thread of a block "
                    "must, so keep barriers out of branches and loops that only some threads enter."
                )
            case Outcome.SPLIT_WARP:
                return "divergent", (
                    f"a divergent warp.\n{self._did('waits for the lanes in its mask')}\n"
                    f"{report.name(second)} never joins it with the same mask. A mask must name "
                    "exactly the lanes that make the call."
                )
            case Outcome.ABSENT_LANE:
                action = f"asked for the value of lane {second.thread % 32}"
                return "divergent", (
                    f"a divergent warp.\n{self._did(action)}\n"
                    "That lane takes no part in this shuffle: it has finished, is left out of the "
                    "mask, or does not exist. A GPU would deliver an undefined value."
                )
            case Outcome.SPLIT_TILE:
                action = "waits for threads of its tile that never come"
                return "divergent", f"a divergent tile.\n{self._did(action)}"
            case Outcome.STUCK:
                return "divergent", (
                    f"a wait that does not end.\n{self._did('spins, and nothing changes')}\n"
                    "Here a block starts only when the one before has finished. A GPU does not "
                    "promise to run them together either, so a block must not wait for a later one."
                )
        return None

    def _hopper(self, outcome: Outcome) -> tuple[str, str] | None:
        report, finding, second = self.report, self.finding, self.finding.second
        match outcome:
            case Outcome.BUSY_ACCUMULATOR:
                action = f"{_VERBS.get(finding.first.kind, 'wrote')} its accumulator"
                return "race", (
                    f"an accumulator that is still in use.\n"
                    f"{report.tell(second, 'started a wgmma')}\n{self._did(action)}\nIt belongs "
                    "to the tensor cores until wgmma_commit(), and a wgmma_wait for that group."
                )
            case Outcome.BUSY_REGISTERS:
                return "race", (
                    "an A in registers that was overwritten while in use.\n"
                    f"{report.tell(second, 'started a wgmma')}\n{self._did('wrote its A')}\n"
                    "A wgmma goes on reading until it has been waited for. Wait first, or give "
                    "each product registers of its own."
                )
            case Outcome.NO_WGMMA_WAIT:
                return "race", (
                    f"an accumulator that is still in use.\n{self._did('started a wgmma')}\n"
                    "It finished without a wgmma_commit(), and a wgmma_wait for that group."
                )
            case Outcome.BUSY_OPERAND:
                write = report.tell(second, "wrote there") if second.site else "A copy began there"
                return "race", (
                    "a tile that was overwritten while in use.\n"
                    f"{self._did(f'started a wgmma that reads {self._element()}')}\n{write}\n"
                    "A wgmma goes on reading until it has been waited for. Wait first, and only "
                    "then let anyone refill the tile."
                )
            case Outcome.NO_WGMMA_FENCE:
                return "race", (
                    f"a missing wgmma_fence().\n{self._did('started a wgmma')}\nThe fence must "
                    "come before the first one, after any other use of the accumulator, and after "
                    "an A in registers is written."
                )
            case Outcome.NO_PROXY_FENCE:
                return "race", (
                    f"a missing proxy fence.\n{report.tell(second, self._access(second))}\n"
                    f"{self._did('started a wgmma that reads it')}\nThe tensor cores read through "
                    "the async proxy. A proxy_fence() must come after the write: in the writer "
                    "before the barrier and after its copies have landed, or in the reader after "
                    "the barrier."
                )
            case Outcome.BAD_DESCRIPTOR:
                return "out-of-bounds", (
                    f"a bad matrix descriptor.\n{self._did('named an address in no shared array')}"
                    "\nIts low 14 bits are the address in shared memory, divided by 16. Here the "
                    "array must be `extern`, or be declared inside a function."
                )
            case Outcome.STRAY_DESCRIPTOR:
                array = self.launch.regions[finding.region]
                action = (
                    f"started a wgmma that reads byte {finding.offset:,} of "
                    f"{array.name.decode()}, which has {array.bytes:,} bytes"
                )
                return "out-of-bounds", (
                    f"a matrix descriptor that leads out of bounds.\n{self._did(action)}\nCheck "
                    "its stride offset, which is the bytes from one group of eight rows to the "
                    "next, divided by 16. Then check its start, leading offset and swizzle."
                )
            case Outcome.SPLIT_WARPGROUP:
                return "divergent", (
                    f"a divergent warpgroup.\n{self._did('committed a group of wgmmas')}\n"
                    f"Thread {finding.offset} does not exist, or has not made the same calls. All "
                    "128 threads of a warpgroup must."
                )
            case Outcome.NO_MBARRIER:
                return "unwritten", (
                    f"an mbarrier that was never initialised.\n{self._did('used it')}\n"
                    "One thread must call init, and a __syncthreads() must follow."
                )
            case Outcome.TOO_MANY_MBARRIERS:
                action = "initialised one more than the 64 that the emulator has for a block"
                return "limit", f"too many mbarriers.\n{self._did(action)}"
            case Outcome.DEADLOCK:
                return "divergent", self._deadlock()
        return None

    def _deadlock(self) -> str:
        report, finding = self.report, self.finding
        lacking = f"whose phase lacks {finding.offset} of {finding.bytes} arrivals"
        lines = ["a deadlock.", self._did(f"waits at an mbarrier, {lacking}")]
        shown = [report.places(finding.first.site)]
        for waiter in self.launch.waiters:
            if waiter.site and report.places(waiter.site) not in shown:
                shown.append(report.places(waiter.site))
                lines.append(report.tell(waiter, "waits too"))
        advice = (
            "Every thread is waiting, or has finished. At each wait, check the count, the parity, "
            "and that each arrival is made."
        )
        return "\n".join([*lines, advice])

    def _other(self, outcome: Outcome) -> tuple[str, str]:
        finding = self.finding
        match outcome:
            case Outcome.BAD_SHIFT:
                action = f"shifted a value of type {self._type()} by {finding.offset}"
                return "undefined", (
                    f"a shift that is out of range.\n{self._did(action)}\nC defines it only by 0 "
                    "to one less than the type's bits. A GPU and a CPU give different results."
                )
            case Outcome.BAD_CAST:
                action = f"converted {finding.value:g} to {self._type()}, which cannot hold it"
                return "undefined", (
                    f"a conversion that is out of range.\n{self._did(action)}\nC leaves that "
                    "undefined. A GPU clamps, as __float2int_rz and its kin do on both devices."
                )
            case Outcome.TOO_MUCH_SHARED:
                action = f"brought the block's __shared__ arrays to {finding.offset:,} bytes"
                return "limit", (
                    f"too much shared memory.\n{self._did(action)}\n"
                    f"A block may declare 49,152 bytes, in at most {abi.MAX_SHARED_ARRAYS - 1} "
                    "arrays. Beyond that, use `extern __shared__`."
                )
            case Outcome.TRACE_FULL:
                cure = "Does a loop never end? If they all do, trace a smaller launch."
                return "limit", f"more than {MAX_ACCESSES:,} accesses. {cure}"
            case Outcome.TRAPPED:
                return "crash", "a trap.\n" + self._did("called __trap()")
            case Outcome.ASSERTED:
                return "crash", "an assertion failed.\n" + self._did(
                    f"found `{finding.text.decode()}` false"
                )
        return "crash", "a crash.\n" + self._did(
            _CRASHES.get(finding.signal, "ran an illegal instruction")
        )

    def _did(self, action: str) -> str:
        return self.report.tell(self.finding.first, action)

    def _type(self) -> str:
        return str(self.finding.text.decode().split("'")[1])

    def _element(self) -> str:
        return self.report.element(self.finding.region, self.finding.offset, self.finding.bytes)

    def _access(self, party: abi.Party) -> str:
        return f"{_VERBS.get(party.kind, 'wrote')} {self._element()}"

    def _stray_access(self) -> str:
        if self.finding.region < 0:
            verb = "read from" if _VERBS.get(self.finding.first.kind) == "read" else "wrote to"
            return f"{verb} an address far from every array that the kernel was given"
        region = self.launch.regions[self.finding.region]
        unit = "bytes" if region.element_bytes == 1 else "elements"
        size = f"{region.name.decode()} has {region.bytes // region.element_bytes} {unit}"
        return f"{self._access(self.finding.first)}, but {size}"
