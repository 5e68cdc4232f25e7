"""Which exercises a learner has passed, and the kernels that passed them."""

import json
from typing import Any

from filelock import FileLock

from tinyvllm.course.layout import CourseError, read_text, state_folder, write_files

FORMAT = 1


def read_progress() -> dict[str, dict[str, str]]:
    """Notebook number, then exercise name, to "passed", "failed" or "unfilled"."""
    exercises: dict[str, dict[str, str]] = _read()["exercises"]
    return exercises


def record(number: str, name: str, status: str) -> None:
    state_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(state_folder() / "progress.lock"):
        progress = _read()
        progress["exercises"].setdefault(number, {})[name] = status
        write_files({state_folder() / "progress.json": json.dumps(progress, indent=1) + "\n"})


def save_kernel(name: str, text: str) -> None:
    write_files({state_folder() / "my_kernels" / name: text})


def my_kernels() -> dict[str, str]:
    """Texts for `loader.replaced`, by the name of the file that each stands in for."""
    files = sorted((state_folder() / "my_kernels").glob("*.cu"))
    return {file.name: file.read_text(encoding="utf-8") for file in files}


def _read() -> dict[str, Any]:
    file = state_folder() / "progress.json"
    if (text := read_text(file)) is None:
        return {"format": FORMAT, "exercises": {}}
    try:
        progress: dict[str, Any] = json.loads(text)
        is_newer = progress["format"] > FORMAT
        is_readable = is_newer or all(isinstance(x, dict) for x in progress["exercises"].values())
    except (ValueError, KeyError, TypeError, AttributeError):
        is_newer = is_readable = False
    if is_newer:
        raise CourseError(f"{file} comes from a newer tinyvllm, and was left alone")
    if not is_readable:
        raise CourseError(f"{file} is damaged. Move it away; `tinyvllm check NN` refills it.")
    return progress
