"""Compiled CUDA source, and the `kernel[blocks, threads](arguments)` that launches it."""

import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from tinyvllm.device import checking, templates
from tinyvllm.device.arrays import Array
from tinyvllm.device.base import Dim3, Geometry
from tinyvllm.device.declarations import Declaration, declared_name
from tinyvllm.device.errors import NoSuchKernel
from tinyvllm.device.holding import Launch, held
from tinyvllm.device.program import Program
from tinyvllm.device.select import current
from tinyvllm.device.signature import Parameter
from tinyvllm.device.source import Source

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS = 1024


class Kernel:
    """One `__global__` function.

    `kernel[blocks, threads](a, b)` is CUDA's `kernel<<<blocks, threads>>>(a, b)`. Each of the two
    is a number or a tuple of up to three. A third entry gives bytes of `extern __shared__` memory.
    """

    def __init__(self, module: "Module", name: str, pdl: bool = False) -> None:
        self.module, self.name, self.is_pdl = module, name, pdl

    @functools.cached_property
    def pdl(self) -> "Kernel":
        """The same kernel, with programmatic dependent launch: it may start before the last ends.

        It must wait for that one itself: see pdl.cuh. Before sm_90 this changes nothing.
        """
        return Kernel(self.module, self.name, pdl=True)

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """As the compiler describes them, so asking for them compiles the module."""
        program = checking.prepare(self.module) if checking.is_on() else self.module.prepare()
        if self.name not in program.parameters:
            raise NoSuchKernel(f"An #if has left {self.name} out of this source.")
        return program.parameters[self.name]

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
        return functools.partial(self._launch, Geometry(grid, block, shared_bytes, self.is_pdl))

    def _launch(self, geometry: Geometry, *values: Any) -> None:
        is_empty = 0 in geometry.grid  # An empty batch: CUDA would call it an error.
        if (launches := held.get()) is not None:
            again = functools.partial(self._launch, geometry, *values)
            launches += [] if is_empty else [Launch(self, again)]
            return
        if len(values) != len(self.parameters):
            raise TypeError(f"{self!r} takes {len(self.parameters)} arguments, not {len(values)}")
        device = current()
        arguments = [
            parameter.accept(value, device)
            for parameter, value in zip(self.parameters, values, strict=True)
        ]
        if is_empty:
            return
        if checking.is_on():
            checking.launch(device, self, geometry, arguments)
        else:
            device.launch(self, geometry, arguments)


class Template(Kernel):
    """A template kernel. `kernel.of(256, np.float32)` is CUDA's `kernel<256, float>`.

    As in CUDA, a type that the launch's arguments show may be left out.
    """

    def __init__(
        self, module: "Module", declared: Declaration, *given: str, pdl: bool = False
    ) -> None:
        super().__init__(module, declared.name, pdl)
        self._declared, self._given = declared, given

    @functools.cached_property
    def pdl(self) -> "Template":
        return Template(self.module, self._declared, *self._given, pdl=True)

    def of(self, *arguments: Any) -> "Template":
        spelled = map(templates.spell, arguments)
        return Template(self.module, self._declared, *self._given, *spelled, pdl=self.is_pdl)

    def __repr__(self) -> str:
        names = ", ".join(map(declared_name, self._declared.parameters))
        return f"<kernel {self.name}<{', '.join(self._declared.template or ())}>({names})>"

    def _launch(self, geometry: Geometry, *values: Any) -> None:
        arguments = templates.deduce(self._declared, self._given, values)
        self.module[f"{self.name}<{', '.join(arguments)}>"]._launch(geometry, *values)


class Module:
    """The kernels of one source, and its `__device__` and `__constant__` variables, as attributes.

    With `checked`, the emulator always runs them in checked mode. That is for code still being
    written, whose stray writes would otherwise land in the memory of Python itself.
    """

    def __init__(self, source: Source, checked: bool = False) -> None:
        self.source, self.checked = source, checked
        self.kernels: dict[str, Kernel] = {
            each.name: Kernel(self, each.name) if each.template is None else Template(self, each)
            for each in source.declarations
            if each.kind == "kernel"
        }
        self.entries = [name for name, each in self.kernels.items() if type(each) is Kernel]
        self.home = self  # The module whose variables this one's kernels use.
        self.binaries: dict[str, Any] = {}  # Filled by the devices, each under its own keys.
        self._instances: dict[str, Kernel] = {}

    def prepare(self) -> Program:
        """Compile it for the current device now, and drop the kernels that an #if leaves out."""
        program = current().prepare(self)
        for name in set(self.entries) - program.parameters.keys():
            self.kernels.pop(name, None)
        return program

    @property
    def variables(self) -> dict[str, Array]:
        """Device arrays, to be filled with `upload` and read with `to_host`."""
        if not self.source.has_variables:
            return {}
        found = self.home.prepare().variables.items()
        return {name: each.array for name, each in found if each.kind != "shared"}

    def __getitem__(self, name: str) -> Kernel:
        """A kernel by its name in C++, such as "math::scale<float, 4>". Each is compiled apart."""
        if name not in self.kernels and name not in self._instances:
            instance = Module(self.source, self.checked)
            instance.entries, instance.home = [name], self
            self._instances[name] = Kernel(instance, name)
        return self.kernels.get(name) or self._instances[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_instances" not in vars(self):
            raise AttributeError(name)
        if name in self.kernels:
            return self.kernels[name]
        for members in (self.kernels, self.variables):
            if found := [key for key in members if key.rpartition("::")[2] == name]:
                if name not in found and len(found) > 1:
                    raise NoSuchKernel(f"Choose one of {found}, as in module[{found[0]!r}].")
                return members[name if name in found else found[0]]
        if name[0] != "_" and re.search(r"#\s*define(.*\\\n)*.*__global__", self.source.text):
            return self[name]  # Only the compiler can tell what a macro has declared.
        raise NoSuchKernel(f"A kernel named {name} is needed. This source has {[*self.kernels]}.")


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
