"""Tries new text for files of the package in the running process, and writes it if it passes."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tinyvllm.course import live
from tinyvllm.course.layout import PACKAGE, back_up, read_text, state_folder, write_files
from tinyvllm.kernels import loader


def promote(
    texts: Mapping[str, str], check: Callable[[], None], namespace: dict[str, Any]
) -> list[str]:
    """Return the paths that changed. If anything raises, the package stays as it was."""
    kernels = {Path(path).name: text for path, text in texts.items() if not path.endswith(".py")}
    with contextlib.ExitStack() as undo:
        for path, text in texts.items():
            if path.endswith(".py"):
                _try_module(path, text, namespace, undo)
        with loader.replaced(kernels):
            check()
        changed = write_package(texts)
        undo.pop_all()
    return changed


def write_package(texts: Mapping[str, str]) -> list[str]:
    """Write the files that differ, after making a copy of each."""
    changed = [path for path, text in texts.items() if read_text(PACKAGE / path) != text]
    back_up([PACKAGE / path for path in changed])
    for path in changed:
        if not original_of(path).exists() and (first := read_text(PACKAGE / path)) is not None:
            write_files({original_of(path): first})
    write_files({PACKAGE / path: texts[path] for path in changed})
    for path in changed:
        # Python trusts its bytecode if the source has the same size and the same second.
        for stale in (PACKAGE / path).parent.glob(f"__pycache__/{Path(path).stem}.*.pyc"):
            stale.unlink(missing_ok=True)
    importlib.invalidate_caches()
    return changed


def original_of(path: str) -> Path:
    """Where a file is kept as it was before its first change, for a course that is not in git."""
    return state_folder() / "originals" / path


def _try_module(path: str, text: str, names: dict[str, Any], undo: contextlib.ExitStack) -> None:
    name = live.module_name(path)
    if name not in sys.modules:
        with contextlib.suppress(Exception):  # A missing or broken file leaves nothing to restore.
            importlib.import_module(name)
    old = live.install(name, live.build_module(path, text, {}), names)
    undo.callback(live.install, name, old, {})
