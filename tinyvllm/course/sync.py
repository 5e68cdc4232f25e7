"""Keeps the promoted files and their cells the same, without running a notebook."""

import difflib
import itertools
import subprocess
from collections.abc import Sequence

from tinyvllm.course.cells import HEADER, Piece, join_parts, saved_pieces, separator
from tinyvllm.course.layout import (
    PACKAGE,
    CourseError,
    back_up,
    read_notebook,
    read_text,
    root,
    write_notebook,
)
from tinyvllm.course.promotion import original_of, write_package


def promoted_files() -> list[str]:
    """The files of the package whose first line says that a notebook wrote them."""
    files = (file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".cu", ".cuh"))
    return sorted(
        file.relative_to(PACKAGE).as_posix()
        for file in files
        if HEADER.match(read_text(file) or "")
    )


def problems() -> list[str]:
    pieces = saved_pieces()
    found = [
        f"{path} is an orphan: no cell has it" for path in promoted_files() if path not in pieces
    ]
    for path, piece in pieces.items():
        if not piece.is_promoted:
            found.append(f"{path} has a cell in {piece.notebook.name}, but no %%promote after it")
        if (text := read_text(PACKAGE / path)) != piece.text:
            state = "is missing, and is in" if text is None else "differs from"
            found.append(f"{path} {state} {piece.notebook.name}")
    return found


def to_package() -> list[str]:
    return write_package({path: piece.text for path, piece in saved_pieces().items()})


def to_notebooks() -> list[str]:
    edits = []
    for path, piece in saved_pieces().items():
        if (text := read_text(PACKAGE / path)) not in (None, piece.text):
            edits.append((piece, _split(piece, HEADER.sub("", text or "", count=1))))
    back_up([piece.notebook for piece, _ in edits])
    for piece, parts in edits:
        notebook = read_notebook(piece.notebook)
        for part, body in parts.items():
            cell = notebook["cells"][piece.cell_numbers[part]]
            cell["source"] = cell["source"].lstrip().partition("\n")[0] + "\n" + body
        write_notebook(piece.notebook, notebook)
    return [piece.path for piece, _ in edits]


def reset(paths: Sequence[str] = ()) -> list[str]:
    """Restore these promoted files, or all: from git's HEAD, else as before their first change."""
    known = {*saved_pieces(), *promoted_files()}
    wanted = [path.removeprefix("tinyvllm/") for path in paths]
    if unknown := [path for path in wanted if path not in known]:
        raise CourseError(f"{unknown[0]} is not a promoted file, such as kernels/rmsnorm.cu")
    texts = {path: _committed(path) or read_text(original_of(path)) for path in wanted or known}
    for path, text in texts.items():
        if text is None and (wanted or not (PACKAGE / path).exists()):
            raise CourseError(
                f"There is no earlier copy of {path}, in git or from a promotion. "
                "`tinyvllm course sync --to-package` writes it from its notebook."
            )
    return sorted(write_package({path: text for path, text in texts.items() if text}))


def _committed(path: str) -> str | None:
    command = ["git", "show", f"HEAD:./tinyvllm/{path}"]
    try:
        return subprocess.run(command, cwd=root(), capture_output=True, check=True).stdout.decode()
    except (OSError, subprocess.CalledProcessError):
        return None


def _split(piece: Piece, text: str) -> dict[int, str]:
    """Cut a file's new text into parts, where the first lines of the old parts have gone."""
    old, new = join_parts(piece.path, piece.parts).split("\n"), text.split("\n")
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    gap = separator(piece.path).count("\n")
    lengths = [piece.parts[part].strip("\n").count("\n") + gap for part in sorted(piece.parts)]
    starts = [0]
    for line in itertools.accumulate(lengths[:-1]):
        kind, first, _, moved, _ = next(each for each in changes if each[1] <= line < each[2])
        starts.append(moved + line - first if kind == "equal" else moved)
    bodies = ("\n".join(new[a:b]).strip("\n") for a, b in itertools.pairwise([*starts, len(new)]))
    parts = dict(enumerate(bodies, start=1))
    if join_parts(piece.path, parts) != text:
        raise CourseError(
            f"{piece.path} cannot be cut into the cells that {piece.notebook.name} has for it. "
            "Check its blank lines, or edit the cells and use --to-package. Nothing was changed."
        )
    return parts
