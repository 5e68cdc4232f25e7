"""Brings a git checkout to its newest release, around whatever the learner has changed in it."""

import contextlib
import os
import subprocess
from pathlib import Path

from tinyvllm.course.layout import CourseError, back_up, parse_notebook, root, write_notebook
from tinyvllm.course.saved.lessons import carry_edits

NEW_COPY = "Get the new release in another folder, and there run `tinyvllm course upgrade --from"


def pull() -> list[str]:
    """Return what was done. If git refuses, every file is put back as it was."""
    if not (root() / ".git").exists():
        raise CourseError(f"This folder is not a git clone. {NEW_COPY} {root()}`.")
    if _git("ls-files", "--unmerged") or _succeeds("rev-parse", "--verify", "MERGE_HEAD"):
        raise CourseError("A git merge is under way here. Finish or abort it, and try again.")
    _git("fetch")
    if not _succeeds("rev-parse", "@{upstream}"):
        raise CourseError("This branch follows no remote. Switch to the one that you cloned.")
    new, base = _line("rev-parse", "@{upstream}"), _line("merge-base", "HEAD", "@{upstream}")
    if new == base:
        return ["You have the newest release."]

    yours = _paths("diff", "--name-only", "--no-renames", base)
    yours |= _paths("diff", "--name-only", "--no-renames", base, "HEAD")
    yours |= _paths("ls-files", "--others", "--exclude-standard")
    both = sorted(yours & _paths("diff", "--name-only", "--no-renames", base, new))
    saved = {path: (root() / path).read_bytes() for path in both if (root() / path).is_file()}
    backup = back_up([root() / path for path in saved])
    try:
        _merge(new, both)
    except BaseException:
        _succeeds("merge", "--abort")
        for path, content in saved.items():
            _write(root() / path, content)
        raise

    news = [f"Upgraded from {base[:7]} to {new[:7]}."]
    news += [f"{path}: {_carry(path, content, base)}" for path, content in saved.items()]
    if untouched := len(yours) - len(both):
        news.append(f"Your other changes, in {untouched} files, are as you left them.")
    if backup:
        news.append(f"The files named above are in {backup}, as they were before.")
    if _paths("diff", "--name-only", base, new, "--", "pyproject.toml", "labextension"):
        news.append("The requirements have changed: `make course` installs them.")
    return news


def _merge(new: str, both: list[str]) -> None:
    """Files that both sides changed come out as the release has them: git would merge by lines."""
    _take("HEAD", both)
    if _succeeds("merge-base", "--is-ancestor", "HEAD", new):
        _git("merge", "--ff-only", new)
        return
    name, email = _line("log", "-1", "--format=%cn%n%ce").split("\n")
    identity = ["-c", f"user.name={name}", "-c", f"user.email={email}"]
    try:
        _git(*identity, "merge", "--no-commit", "--no-ff", "-Xno-renames", new)
    except CourseError:
        if not _succeeds("rev-parse", "--verify", "MERGE_HEAD"):  # Else it is a mere conflict.
            raise
    _take(new, both)
    _git(*identity, "commit", "--message", "Upgrade the course")


def _take(commit: str, paths: list[str]) -> None:
    present = _paths("ls-tree", "-r", "--name-only", commit)
    for path in paths:
        if path in present:
            _git("checkout", commit, "--", path)
        else:
            _git("rm", "--cached", "--force", "--ignore-unmatch", "--", path)
            (root() / path).unlink(missing_ok=True)


def _carry(path: str, content: bytes, base: str) -> str:
    file = root() / path
    if path.startswith("exercises/"):
        _write(file, content)  # `course exercises` merges it next, by the new release's own code.
        return "kept your answers"
    if path.startswith("notebooks/") and file.exists():
        with contextlib.suppress(CourseError, KeyError):
            texts = _git("show", f"{base}:{path}"), content, file.read_bytes()
            first, theirs, new = (parse_notebook(text, file) for text in texts)
            cells, kept, clashes = carry_edits(first["cells"], theirs["cells"], new["cells"])
            write_notebook(file, new | {"cells": cells})
            clash = f" Cells that the course changed too, with yours just below: {clashes}."
            return f"new version. Cells of yours kept in place: {kept}.{clash * bool(clashes)}"
    return "the course changed it too, so yours is only in the backup"


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def _git(*arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", *arguments]
    result = subprocess.run(command, cwd=root(), capture_output=True, check=False)
    if result.returncode:
        said = (result.stderr or result.stdout).decode(errors="replace").strip()
        raise CourseError(f"git stopped, and your files are as they were:\n{said}")
    return result.stdout


def _succeeds(*arguments: str) -> bool:
    try:
        _git(*arguments)
    except CourseError:
        return False
    return True


def _line(*arguments: str) -> str:
    return _git(*arguments).decode().strip()


def _paths(command: str, *arguments: str) -> set[str]:
    return {os.fsdecode(path) for path in _git(command, "-z", *arguments).split(b"\0") if path}
