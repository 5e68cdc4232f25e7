"""Swaps modules of the package while it is running."""

import contextlib
import linecache
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType
from typing import Any


def module_name(path: str) -> str:
    return "tinyvllm." + path.removesuffix(".py").replace("/", ".")


def compile_text(text: str, label: str) -> CodeType:
    """Compile it so that tracebacks can quote it, though it is in no file."""
    linecache.cache[label] = (len(text), None, text.splitlines(True), label)
    return compile(text, label, "exec", dont_inherit=True)


def build_module(path: str, text: str, others: Mapping[str, ModuleType]) -> ModuleType:
    """Run the text as the module at `path`. Its imports find `others` before the package."""
    module = ModuleType(module_name(path))
    with _in_sys_modules({**others, module.__name__: module}):
        exec(compile_text(text, f"cell for {path}"), vars(module))
    return module


def install(name: str, new: ModuleType | None, namespace: dict[str, Any]) -> ModuleType | None:
    """Make `new` the module of this name, and return the one that was. None uninstalls it.

    Whatever the package or the namespace had imported from the old one is replaced too.
    """
    old = sys.modules.pop(name, None)
    parent_name, _, child = name.rpartition(".")
    parent = vars(sys.modules.get(parent_name) or __import__(parent_name, fromlist=["_"]))
    if new is None:
        parent.pop(child, None)
        return old
    sys.modules[name] = parent[child] = new
    package = [vars(each) for key, each in sys.modules.items() if key.startswith("tinyvllm.")]
    for scope in [namespace, *package]:
        if old is None or scope is not vars(old):
            _rebind(scope, old, new)
    return old


def _rebind(scope: dict[str, Any], old: ModuleType | None, new: ModuleType) -> None:
    for key, value in list(scope.items()):
        if old is not None and value is old:
            scope[key] = new
        elif callable(value) and getattr(value, "__module__", None) == new.__name__:
            scope[key] = vars(new).get(getattr(value, "__qualname__", ""), value)
        elif old is not None and key.isupper() and vars(old).get(key, old) is value:
            scope[key] = vars(new).get(key, value)


@contextlib.contextmanager
def _in_sys_modules(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(before)
