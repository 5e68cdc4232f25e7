"""Holds waits and fences to the course's rules, which are stricter than checked mode's.

Each leaves a mark in shared memory, and the trace shows what came before the mark and what after.
"""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from tinyvllm.course.grading.comparing import Mistake, require
from tinyvllm.device import HostArray, checking, hold_launches, traced
from tinyvllm.device.emulator.trace import Trace
from tinyvllm.kernels import loader

MARKS = """
__device__ void mark(char* marks) { marks[threadIdx.y * blockDim.x + threadIdx.x] = 1; }
__device__ void mark_start() { __shared__ char start_marks[1024]; mark(start_marks); }
__device__ void mark_wait() { __shared__ char wait_marks[1024]; mark(wait_marks); }
__device__ void mark_fence() { __shared__ char fence_marks[1024]; mark(fence_marks); }
#define let_next_start() (mark_start(), let_next_start())
#define wait_for_earlier_kernels() (mark_wait(), wait_for_earlier_kernels())
#define __threadfence() (mark_fence(), __threadfence())
"""
# The kernels' names for arrays that the kernel ahead may still be writing.
BUSY = ["x", "residual", "delta", "qkv", "keys", "values", "done"]
WEIGHTS = ["weight", "weights.field0"]


def marking() -> contextlib.AbstractContextManager[None]:
    """On the checking emulator, kernels that include pdl.cuh leave marks inside this block."""
    if not checking.is_on():
        return contextlib.nullcontext()
    return loader.replaced({"pdl.cuh": loader.read("pdl.cuh") + MARKS})


def run_watching_waits(work: Callable[[], object], lets_next_start: bool = True) -> Trace | None:
    """Run `work` inside `marking()`. Each of its `.pdl` launches must wait, and in time."""
    if not checking.is_on():
        work()
        return None
    kernels = [kernel for kernel, _ in hold_launches(work) if kernel]
    with traced() as trace:
        work()
    accesses = trace.accesses()
    for number, kernel in enumerate(kernels):
        if kernel.is_pdl:
            own = accesses[accesses["launch"] == number]
            _require_wait(own, kernel.name)
            require(
                not lets_next_start or (own["array"] == "start_marks").any(),
                f"{kernel.name} never calls let_next_start, so the next kernel cannot start early.",
            )
    return trace


def _require_wait(accesses: HostArray, kernel: str) -> None:
    require(
        (accesses["array"] == "wait_marks").any(),
        f"{kernel} is launched with `.pdl`, and never calls wait_for_earlier_kernels. On an "
        "H100 it could run, and even finish, before the kernel ahead of it has.",
    )
    is_gemv = kernel.startswith(("project_", "skinny_gemm"))
    for block in _blocks(accesses):
        weights, waits = np.isin(block["array"], WEIGHTS), block["array"] == "wait_marks"
        require(
            not (weights.any() and is_gemv) or not _precedes(block, waits, weights).any(0).all(),
            f"{kernel} waits for earlier kernels before it loads any weight. Weights never change, "
            "so load them first: that is all the gain of starting early.",
        )
        unsafe = ~block["shared"] & (block["writes"] | np.isin(block["array"], BUSY))
        after_a_wait = _precedes(block, waits, unsafe).any(axis=0)
        if not after_a_wait.all():
            first = block[unsafe][~after_a_wait][0]
            raise Mistake(
                f"{kernel} {'writes' if first['writes'] else 'reads'} `{first['array']}` before "
                "wait_for_earlier_kernels. On an H100, the kernel ahead may still be using it."
            )


def require_fence_after_count(trace: Trace, parts: str, counter: str) -> None:
    for block in _blocks(trace.accesses()):
        count, fences = _first(block["array"] == counter), block["array"] == "fence_marks"
        loads = (block["array"] == parts) & ~block["writes"]
        after_count = _precedes(block, count, fences).any(axis=0)
        require(
            _precedes(block, fences, loads)[after_count].any(axis=0).all(),
            f"On a GPU, the last block could read old values from `{parts}`. Put __threadfence() "
            "between the count and the merge.",
        )


def _blocks(accesses: HostArray) -> Iterator[HostArray]:
    """The emulator runs one block after another, so each has one stretch of the trace."""
    changes = np.diff(accesses["block"]) | np.diff(accesses["launch"])
    yield from np.split(accesses, np.flatnonzero(changes) + 1)


def _first(chosen: HostArray) -> HostArray:
    return np.asarray(chosen & (np.cumsum(chosen) == 1))


def _precedes(block: HostArray, earlier: HostArray, later: HostArray) -> HostArray:
    """For each pair of the chosen accesses: is the order certain, by one thread or a barrier?"""
    a, b = np.flatnonzero(earlier)[:, None], np.flatnonzero(later)
    thread, phase = block["thread"], block["barriers_passed"]
    return np.asarray((thread[a] == thread[b]) & (a < b) | (phase[a] < phase[b]))
