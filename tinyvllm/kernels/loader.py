"""Finds the source of a kernel file and compiles it, once."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

from tinyvllm.compat import HEADERS
from tinyvllm.device import Module, Source

_HERE = Path(__file__).parent
_FOLDERS = [*sorted(filter(Path.is_dir, _HERE.iterdir())), _HERE, _HERE.parent / "stages/kernels"]

stand_ins: dict[str, str] = {}  # Texts that are read in place of the files of these names.
# Never emptied: a captured CUDA graph may still point into the code of any module loaded so far.
_modules: dict[str, Module] = {}
_were_read: set[str] = set()
_revision = 0


def find(name: str) -> Path | None:
    """A .cu or .cuh file is known by its bare name, whichever folder it is in."""
    files = (folder / HEADERS.get(name, name) for folder in _FOLDERS)
    return next(filter(Path.exists, files), None)


def read(name: str) -> str:
    """The text of that file, or of whatever stands in for it."""
    if name in HEADERS:
        return f'#include "{HEADERS[name]}"\n'
    if name in stand_ins:
        return stand_ins[name]
    _were_read.add(name)
    return (find(name) or _HERE / name).read_text(encoding="utf-8")


@functools.cache
def load(name: str, *headers: str, **defines: int) -> Module:
    """The kernels of a .cu file, with any more headers after it. Each keyword is a `#define`."""
    source = Source.assemble({each: read(each) for each in (name, *headers)}, defines, read)
    return _modules.setdefault(source.text, Module(source))


def has_read(name: str) -> bool:
    """Whether any kernel loaded so far was made from this file."""
    return name in _were_read


def forget() -> None:
    """Make the next `load` read its file again."""
    global _revision
    _revision += 1
    load.cache_clear()


def revision() -> int:
    """A number that changes whenever the kernels may have."""
    return _revision


@contextlib.contextmanager
def replaced(texts: Mapping[str, str]) -> Iterator[None]:
    """Inside this block, these texts stand in for the files that they are named after."""
    before = dict(stand_ins)
    stand_ins.update(texts)
    forget()
    try:
        yield
    finally:
        stand_ins.clear()
        stand_ins.update(before)
        forget()
