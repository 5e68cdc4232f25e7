"""Hands one launch to the native runtime."""

import ctypes
import signal
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyvllm.device.base import Geometry
from tinyvllm.device.emulator import abi
from tinyvllm.device.emulator.build import library_for, load_runtime
from tinyvllm.device.emulator.findings import Explainer
from tinyvllm.device.emulator.trace import MAX_ACCESSES, Trace

if TYPE_CHECKING:
    from tinyvllm.device.kernel import Kernel

_one_at_a_time = threading.Lock()  # The runtime keeps a launch's state in globals.


def run(
    kernel: "Kernel",
    geometry: Geometry,
    arguments: Sequence[Any],
    checked: bool,
    trace: Trace | None = None,
) -> None:
    library = library_for(kernel.module, checked)
    launch = abi.Launch(
        entry=library.entries[kernel.name],
        grid=geometry.grid,
        block=geometry.block,
        dynamic_shared_bytes=geometry.shared_bytes,
        argument_count=len(arguments),
        checked=checked,
        interruptible=_ctrl_c_raises_here(),
    )
    for index, (parameter, value) in enumerate(zip(kernel.parameters, arguments, strict=True)):
        if parameter.is_pointer:
            launch.arguments[index] = address = value.ctypes.data
            if checked:
                launch.regions[index] = abi.Region(
                    address, value.nbytes, value.itemsize, parameter.name.encode()
                )
        else:
            launch.arguments[index] = int.from_bytes(value.tobytes(), "little")
    if trace is not None:
        accesses = np.empty(MAX_ACCESSES, abi.ACCESS)
        launch.trace, launch.trace_capacity = accesses.ctypes.data, MAX_ACCESSES

    runtime = load_runtime()
    with _one_at_a_time:
        runtime.emu_launch(ctypes.byref(launch))
        if launch.printed_bytes:
            printed = ctypes.string_at(runtime.emu_printed(), launch.printed_bytes)
            print(printed.decode(errors="replace"), end="")
        if launch.finding.outcome:
            raise Explainer(kernel.name, library, launch).error()
        if trace is not None:
            trace.add(launch, accesses[: launch.trace_length], library)


def _ctrl_c_raises_here() -> bool:
    """A program with a handler of its own, such as a server, must still receive the signal."""
    return (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
