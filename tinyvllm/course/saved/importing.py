"""Copies a learner's work from another copy of the course, which is only read."""

import itertools
from pathlib import Path

from tinyvllm.course import progress
from tinyvllm.course.cells import digest
from tinyvllm.course.layout import CourseError, back_up, read_notebook, root, state_folder
from tinyvllm.course.saved.ledger import versions_of


def import_work(old: Path) -> list[str]:
    """Return what was done. Where both copies hold work, that which is here stays in its place."""
    if not (old / "exercises").is_dir():
        raise CourseError(f"{old} is not a copy of the course: it has no exercises folder")
    if old.resolve() == root():
        raise CourseError("--from takes the folder of your old copy, and that is this one")
    marks, news = progress.read_progress(old / ".tinyvllm"), []

    for file in sorted((old / "exercises").glob("*.ipynb")):
        here = root() / "exercises" / file.name
        if written := _written(file):
            mine = _written(here) if here.exists() else set()
            if not mine:
                back_up([here])
                here.write_bytes(file.read_bytes())
                news.append(f"copied your answers in exercises/{file.name}")
            elif not written <= mine:
                news += _copy_beside(file, here)
    for file in sorted((old / "notebooks").glob("*.ipynb")):
        if not (here := root() / "notebooks" / file.name).exists():
            news += _copy_beside(file, here)
    for file in sorted((old / ".tinyvllm" / "my_kernels").glob("*.cu")):
        if not (here := state_folder() / "my_kernels" / file.name).exists():
            progress.save_kernel(file.name, file.read_text(encoding="utf-8-sig"))
            news.append(f"copied your kernel {file.name}")

    known = progress.read_progress()
    for number, statuses in marks.items():
        for name, status in statuses.items():
            if known.get(number, {}).get(name, "unfilled") == "unfilled":
                progress.record(number, name, status)
    news += ["copied your progress"] if marks else []
    return [*news, f"{old} is unchanged. Your edits to lessons and promoted files stay there."]


def _written(file: Path) -> set[str]:
    """The digests of the cells that the learner wrote. A damaged file counts as all theirs."""
    try:
        texts = [cell["source"] for cell in read_notebook(file)["cells"]]
    except CourseError:
        texts = [repr(file.read_bytes())]
    return {digest(text) for text in texts} - {x.digest for x in versions_of(file.name[:2])}


def _copy_beside(file: Path, here: Path) -> list[str]:
    """Under a name that cannot be taken for one of the course's."""
    for count in itertools.count(1):
        copy = here.with_stem(f"{here.stem}-old{count}")
        if not copy.exists():
            copy.write_bytes(file.read_bytes())
            return [f"copied {file.name} to {copy.relative_to(root())}"]
        if copy.read_bytes() == file.read_bytes():
            break
    return []
