"""Compiled CUDA source, and the `kernel[blocks, threads](arguments)` that launches it."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from tinyvllm.device import checking
from tinyvllm.device.base import Dim3, Geometry
from tinyvllm.device.errors import NoSuchKernel
from tinyvllm.device.holding import Launch, held
from tinyvllm.device.select import current
from tinyvllm.device.signature import Parameter, find_kernels
from tinyvllm.device.source import Source

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS = 1024


class Kernel:
    """One `__global__` function.

    `kernel[blocks, threads](a, b)` is CUDA's `kernel<<<blocks, threads>>>(a, b)`. Each of the two
    is a number or a tuple of up to three. A third entry gives bytes of `extern __shared__` memory.
    """

    def __init__(
        self, module: "Module", name: str, parameters: tuple[Parameter, ...], early: bool = False
    ) -> None:
        self.module, self.name, self.parameters, self._early = module, name, parameters, early

    @functools.cached_property
    def early(self) -> "Kernel":
        """The same kernel, allowed to start before the one ahead of it has finished.

        It must wait for that one itself: see kernels/early.cuh. Before sm_90 this changes nothing.
        """
        return Kernel(self.module, self.name, self.parameters, early=True)

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(each.name for each in self.parameters)})>"

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"Say how many threads should run it: {self.name}[blocks, threads](...)")

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or len(configuration) not in (2, 3):
            raise TypeError(f"A launch looks like {self.name}[blocks, threads](...)")
        grid = _dim3("blocks", configuration[0], _MAX_GRID, smallest=0)
        block = _dim3("threads", configuration[1], _MAX_BLOCK, smallest=1)
        if math.prod(block) > _MAX_THREADS:
            raise ValueError(f"A block holds at most 1,024 threads, not {math.prod(block):,}")
        shared_bytes = operator.index(configuration[2]) if len(configuration) == 3 else 0
        if not 0 <= shared_bytes <= (most := current().max_shared_bytes):
            raise ValueError(f"A block has 0 to {most:,} shared bytes, not {shared_bytes:,}")
        return functools.partial(self._launch, Geometry(grid, block, shared_bytes, self._early))

    def _launch(self, geometry: Geometry, *values: Any) -> None:
        if len(values) != len(self.parameters):
            raise TypeError(f"{self!r} takes {len(self.parameters)} arguments, not {len(values)}")
        device = current()
        arguments = [
            parameter.accept(value, device)
            for parameter, value in zip(self.parameters, values, strict=True)
        ]
        if 0 in geometry.grid:  # An empty batch: CUDA would call it an error.
            return
        if (launches := held.get()) is not None:
            launches.append(Launch(self, lambda: device.launch(self, geometry, arguments)))
        elif checking.is_on():
            checking.launch(device, self, geometry, arguments)
        else:
            device.launch(self, geometry, arguments)


class Module:
    """The kernels of one source, as attributes.

    With `checked`, the emulator always runs them in checked mode. That is for code still being
    written, whose stray writes would otherwise land in the memory of Python itself.
    """

    def __init__(self, source: Source, checked: bool = False) -> None:
        self.source, self.checked = source, checked
        self.kernels = {
            name: Kernel(self, name, parameters)
            for name, parameters in find_kernels(source.text).items()
        }
        self.binaries: dict[str, Any] = {}  # Filled by the devices, each under its own keys.

    def __getattr__(self, name: str) -> Kernel:
        kernels: dict[str, Kernel] = self.__dict__.get("kernels", {})
        if name not in kernels:
            raise NoSuchKernel(f"A kernel named {name} is needed. This source has {[*kernels]}.")
        return kernels[name]


def _dim3(what: str, value: Any, limits: Dim3, smallest: int) -> Dim3:
    try:
        sizes = [operator.index(each) for each in (value if isinstance(value, tuple) else (value,))]
        x, y, z = sizes + [1] * (3 - len(sizes))
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be an integer or up to three, not {value!r}") from None
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if not smallest <= size <= limit:
            raise ValueError(f"{what} along {axis} must be {smallest} to {limit:,}, not {size:,}")
    return x, y, z
