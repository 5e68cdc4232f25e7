"""Small kernels with which a check calls a header's functions directly."""

from tinyvllm.device import Module, Source
from tinyvllm.kernels import loader

_modules: dict[str, Module] = {}


def probe(text: str, **defines: int) -> Module:
    """Compile CUDA that includes the package's headers, or the drafts that stand in for them."""
    source = Source.assemble({"the check": text}, defines, loader.read)
    return _modules.setdefault(source.text, Module(source, checked=True))
