"""What can go wrong between Python and a kernel."""

import math


class Explained(Exception):
    """An error whose message is the whole story, so that a notebook shows it with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class DeviceError(Explained, RuntimeError):
    """The device cannot be used. The message names the cause and the fix."""


class CompileError(Explained, ValueError):
    """CUDA source did not compile. `log` holds everything that the compiler said."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class NoSuchKernel(Explained, AttributeError):
    """A source lacks the kernel that was asked for."""


class KernelError(Explained, RuntimeError):
    """The emulator stopped a kernel.

    `kind` is one of "out-of-bounds", "misaligned", "unwritten", "race", "divergent",
    "undefined", "crash" and "limit". `thread` and `block` are (x, y, z) indices; `line` counts
    from 1 in `file`.
    """

    def __init__(
        self,
        message: str,
        kind: str,
        thread: tuple[int, ...],
        block: tuple[int, ...],
        file: str | None,
        line: int | None,
    ) -> None:
        super().__init__(message)
        self.kind, self.thread, self.block, self.file, self.line = kind, thread, block, file, line


def too_many_threads(kernel: str, most: int, block: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"A block of {kernel} holds at most {most:,} threads, not {math.prod(block):,}. Its "
        "__launch_bounds__ set that limit, or on a GPU the registers that it needs."
    )
