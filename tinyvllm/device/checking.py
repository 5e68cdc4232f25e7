"""`checked()` and `traced()`: run launches on the checking emulator, whatever the device.

On a GPU, a launch's arrays are copied to the host and back, so the same lesson works there.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from tinyvllm.device.base import Device, Geometry
from tinyvllm.device.emulator import runtime
from tinyvllm.device.emulator.trace import Trace

if TYPE_CHECKING:
    from tinyvllm.device.kernel import Kernel

_checking: ContextVar[bool] = ContextVar("checking", default=False)
_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def checked() -> contextlib.AbstractContextManager[None]:
    """Inside this block, a kernel's memory and synchronization faults raise KernelError."""
    return _checking_set_to(True)


def unchecked() -> contextlib.AbstractContextManager[None]:
    return _checking_set_to(False)


@contextlib.contextmanager
def _checking_set_to(value: bool) -> Iterator[None]:
    token = _checking.set(value)
    try:
        yield
    finally:
        _checking.reset(token)


@contextlib.contextmanager
def traced() -> Iterator[Trace]:
    """Like `checked()`, and also records which thread touched which address."""
    trace = Trace()
    token = _trace.set(trace)
    try:
        with checked():
            yield trace
    finally:
        _trace.reset(token)


def is_on() -> bool:
    return _checking.get()


def launch(device: Device, kernel: "Kernel", geometry: Geometry, arguments: Sequence[Any]) -> None:
    if device.name == "cpu":
        runtime.run(kernel, geometry, arguments, checked=True, trace=_trace.get())
        return
    from tinyvllm.device.cuda.mirror import mirrored

    with mirrored(device, arguments) as copies:
        runtime.run(kernel, geometry, copies, checked=True, trace=_trace.get())
