"""What a batcher needs of its two helpers, for the type checker."""

from typing import TYPE_CHECKING, Any, Protocol

from tinyvllm.device import Array

if TYPE_CHECKING:
    from tinyvllm.engine.chunk import Chunk
    from tinyvllm.engine.request import Request


class Pool(Protocol):
    def admit(self, request: "Request") -> bool: ...

    def grow(self, request: "Request") -> bool: ...

    def advance(self, request: "Request", computed: int) -> None: ...

    def release(self, request: "Request") -> None: ...


class Runs(Protocol):
    model: Any

    def run(self, chunks: "list[Chunk]") -> Array: ...
