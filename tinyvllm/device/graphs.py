"""CUDA graphs, and what may not happen while one is being captured."""

from collections.abc import Callable
from contextvars import ContextVar

from tinyvllm.device import checking
from tinyvllm.device.errors import DeviceError
from tinyvllm.device.holding import hold_launches
from tinyvllm.device.select import current

COPY, ALLOCATION = "copy and wait", "allocate"

_refused: ContextVar[tuple[str, ...]] = ContextVar("refused", default=())


def capture(work: Callable[[], object]) -> Callable[[], None]:
    """Record the launches that `work` makes as a CUDA graph; return a function that replays it.

    `work` may launch kernels and `gemm`, and nothing else: no copies and no allocations. What is
    captured inside `checked()` is checked at every replay.
    """
    return record(work, (COPY, ALLOCATION))


def record(work: Callable[[], object], refused: tuple[str, ...]) -> Callable[[], None]:
    token = _refused.set(refused)
    try:
        if not checking.is_on():
            return current().capture(work)
        launches = hold_launches(work)
    finally:
        _refused.reset(token)

    def replay() -> None:
        with checking.checked():
            for launch in launches:
                launch.run()

    return replay


def refuse_during_capture(action: str) -> None:
    if action in _refused.get():
        raise DeviceError(f"A graph records launches only: {action} outside the capture.")
