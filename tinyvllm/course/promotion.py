"""Tries new text for files of the package in the running process, and writes it if it passes."""

import importlib
from collections.abc import Mapping
from pathlib import Path

from tinyvllm.course.layout import PACKAGE, back_up, read_text, state_folder, write_files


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
