"""What a device needs of a module and a kernel. kernel.py has the classes that provide it."""

from collections.abc import Mapping
from typing import Any, Protocol

from tinyvllm.device.arrays import Array
from tinyvllm.device.signature import Parameter
from tinyvllm.device.source import Source


class Compilable(Protocol):
    source: Source
    checked: bool
    entries: list[str]
    binaries: dict[str, Any]

    @property
    def home(self) -> "Compilable": ...

    @property
    def kernels(self) -> Mapping[str, "Launchable"]: ...

    @property
    def variables(self) -> dict[str, Array]: ...


class Launchable(Protocol):
    name: str
    is_pdl: bool

    @property
    def module(self) -> Compilable: ...

    @property
    def parameters(self) -> tuple[Parameter, ...]: ...
