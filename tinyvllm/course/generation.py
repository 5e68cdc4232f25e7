"""Makes exercises/ from solutions/, around whatever a learner has already written there."""

import hashlib
import re
from pathlib import Path
from typing import Any

from tinyvllm.course.cell_kernel import UNFILLED
from tinyvllm.course.layout import (
    CourseError,
    Notebook,
    back_up,
    notebooks_in,
    read_notebook,
    root,
    write_notebook,
)

FORMAT = 1

Cell = dict[str, Any]

_REGION = re.compile(
    r"^(?P<indent> *)(?P<comment>#|//) BEGIN (?P<kind>SOLUTION|FIX)\n"
    r"(?P<body>(?:.*\n)*?) *(?P=comment) END (?P=kind)$\n?",
    re.MULTILINE,
)
_WAS = re.compile(r"^( *)(?:#|//) WAS: (.*\n)", re.MULTILINE)


def strip_solution(source: str) -> str:
    """A SOLUTION region becomes a gap to fill. A FIX region becomes its `WAS:` lines."""

    def stub(region: re.Match[str]) -> str:
        if region["kind"] == "FIX":
            return "".join(indent + line for indent, line in _WAS.findall(region["body"]))
        lines = region["body"].count("\n")
        gap = UNFILLED if region["comment"] == "//" else "raise NotImplementedError"
        size = f"{lines} lines" if lines > 1 else "one line"
        return f"{region['indent']}{gap}  {region['comment']} Replace this with about {size}.\n"

    stripped = _REGION.sub(stub, source).replace(", solutions=True", "").rstrip("\n")
    if stray := re.search(r"(BEGIN|END) (SOLUTION|FIX)", stripped):
        raise CourseError(f"A solution has a {stray[0]} that is not paired:\n{source}")
    return stripped


def fresh_exercises(solution: Notebook) -> Notebook:
    cells = []
    for cell in solution["cells"]:
        if "solution" not in cell["metadata"].get("tags", []):
            source = strip_solution(cell["source"])
            metadata = {"tinyvllm": {"generated": _digest(source)}}
            unrun: Cell = {"outputs": [], "execution_count": None} if "outputs" in cell else {}
            cells.append(cell | unrun | {"source": source, "metadata": metadata})
    about = {"kernelspec": solution["metadata"]["kernelspec"], "tinyvllm": {"format": FORMAT}}
    return solution | {"cells": cells, "metadata": about}


def outdated() -> list[Path]:
    """The exercise notebooks that are missing, or were made from other solutions than today's."""
    stale = []
    for solution in notebooks_in("solutions"):
        file = root() / "exercises" / solution.name
        wanted = _origins(fresh_exercises(read_notebook(solution)))
        present = _origins(_read_exercises(file)) if file.exists() else {}
        if present != wanted:
            stale.append(file)
    return stale


def update() -> list[str]:
    """Bring every exercise notebook up to date, and return what there is to say about it."""
    news = []
    for file in outdated():
        notebook = fresh_exercises(read_notebook(root() / "solutions" / file.name))
        if file.exists():
            notebook["cells"], notes = _merge(notebook["cells"], _read_exercises(file)["cells"])
            news += [f"{file.name}: {note}" for note in notes]
            back_up([file])
        write_notebook(file, notebook)
        news.append(f"wrote exercises/{file.name}")
    return news


def _merge(fresh: list[Cell], theirs: list[Cell]) -> tuple[list[Cell], list[str]]:
    """A cell that the learner changed or added is kept, after the cell that it followed."""
    following = {cell["id"]: [cell] for cell in [{"id": None}, *fresh]}
    anchor, notes = None, []
    for cell in theirs:
        is_untouched = _origin(cell) == _digest(cell["source"])
        if (name := cell.get("id")) and name in following:
            anchor, new = name, following[name][0]
            if _origin(cell) == _origin(new):
                following[name][0] = cell
            elif not is_untouched:
                following[name].append(_as_learners(cell) | {"id": _digest(name + cell["source"])})
                notes.append("a cell that you edited has a new version; yours is just below it")
        elif not is_untouched:
            following[anchor].append(_as_learners(cell))
    return [cell for group in following.values() for cell in group][1:], notes


def _as_learners(cell: Cell) -> Cell:
    metadata = {key: value for key, value in cell["metadata"].items() if key != "tinyvllm"}
    return cell | {"metadata": metadata}


def _read_exercises(file: Path) -> Notebook:
    notebook = read_notebook(file)
    if notebook["metadata"].get("tinyvllm", {}).get("format", FORMAT) > FORMAT:
        raise CourseError(f"{file} comes from a newer tinyvllm, and was left alone")
    return notebook


def _origins(notebook: Notebook) -> dict[str, str]:
    """Each generated text's first cell. Jupyter's copy of a cell has its metadata but a new id."""
    cells = reversed(notebook["cells"])
    return {origin: cell.get("id", "") for cell in cells if (origin := _origin(cell))}


def _origin(cell: Cell) -> str | None:
    digest: str | None = cell["metadata"].get("tinyvllm", {}).get("generated")
    return digest


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]
