"""Where the course keeps things, and how it writes them without losing any."""

import json
import os
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tinyvllm.device.errors import Explained

PACKAGE = Path(__file__).resolve().parent.parent

# A class's copy has no solutions to make its exercises from, so it keeps them here, unfilled.
BLANKS = "tinyvllm/course/saved/blanks"

# What is handed on beside the notebooks. Anything else in a checkout may be somebody's own.
FILES = [".gitignore", "LICENSE", "Makefile", "README.md", "environment.yml", "pyproject.toml"]
FOLDERS = ["benchmarks", "docs", "labextension", "tests", "tinyvllm", "website"]

Notebook = dict[str, Any]


class CourseError(Explained, ValueError):
    """The course's files, or a magic's arguments, are not as they must be."""


def root() -> Path:
    """The checkout that this package is imported from."""
    if not ((PACKAGE.parent / "solutions").is_dir() or any(PACKAGE.parent.glob("notebooks/00_*"))):
        raise CourseError(
            "This copy of tinyvllm is installed apart from the course. In a checkout, run "
            '`make course`, or `pip install -e ".[course]"`.'
        )
    return PACKAGE.parent


def is_class_copy() -> bool:
    """Whether `tinyvllm class copy` made this checkout."""
    return (root() / BLANKS).is_dir()


def notebooks_in(folder: str) -> list[Path]:
    return sorted(filter(is_course_name, (root() / folder).glob("*.ipynb")))


def is_course_name(file: Path) -> bool:
    """Jupyter's Duplicate, `06_rmsnorm-Copy1.ipynb`, is not named as the course's notebooks are."""
    return bool(re.fullmatch(r"(build_)?(\d\d|[A-Z])[a-z]?_\w+\.ipynb", file.name))


def key_of(file: Path) -> str:
    """What a notebook's progress is kept under: "06", "03b", or for a build its part's name."""
    return file.stem.split("_", 2)[-1] if is_build(file) else file.stem.partition("_")[0]


def key_as_typed(word: str) -> str:
    """Here "6" stands for "06", and "db" for "Db"."""
    key = re.sub(r"^(?=\d\D?$)", "0", word.lower())
    return key.capitalize() if len(key) <= 2 else key


def is_build(file: Path) -> bool:
    return file.name.startswith("build_")


def state_folder() -> Path:
    """A learner's progress, kernels and backups."""
    return Path(os.environ.get("TINYVLLM_STATE") or root() / ".tinyvllm")


def read_notebook(file: Path) -> Notebook:
    return parse_notebook(file.read_bytes(), file)


def parse_notebook(content: bytes, file: Path) -> Notebook:
    """The notebook's JSON, with each cell's source as one string."""
    try:
        notebook: Notebook = json.loads(content)
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
            cell.setdefault("metadata", {})
        notebook.setdefault("metadata", {})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CourseError(f"{file} is not a valid notebook ({error}); it was left alone") from error
    return notebook


def write_notebook(file: Path, notebook: Notebook) -> None:
    write_files({file: notebook_text(notebook)})


def notebook_text(notebook: Notebook) -> str:
    """In the layout that Jupyter itself writes, so that diffs stay small."""
    cells = [cell | {"source": cell["source"].splitlines(True)} for cell in notebook["cells"]]
    text = json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False)
    return text + "\n"


def read_text(file: Path) -> str | None:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else None


def stamp(file: Path) -> object:
    """A value that changes whenever the file is written."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def write_files(texts: Mapping[Path, str | bytes]) -> None:
    """Every text is safely on disk before the first file is replaced, each by one rename."""
    drafts = {file: file.with_name(f".{file.name}.{os.getpid()}") for file in texts}
    try:
        for file, draft in drafts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            text = texts[file]
            draft.write_bytes(text.encode() if isinstance(text, str) else text)
        for file, draft in drafts.items():
            draft.replace(file)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def back_up(files: list[Path]) -> Path | None:
    """Copy those of the files that exist into a new folder, and return that."""
    if not (present := [file for file in files if file.exists()]):
        return None
    backups = state_folder() / "backups"
    backups.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_%H%M%S_"), dir=backups))
    for file in present:
        is_state = file.is_relative_to(state_folder())
        copy = folder / file.relative_to(state_folder() if is_state else root())
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    return folder
