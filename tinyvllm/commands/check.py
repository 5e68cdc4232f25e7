"""`tinyvllm check`."""

import contextlib
from argparse import Namespace
from pathlib import Path

from tinyvllm.course.building.drawing import EDITED, show_engine
from tinyvllm.course.building.judging import BUILD
from tinyvllm.course.building.parts import PARTS
from tinyvllm.course.exercises import MARKS, WARM_UP, Verdict, exercise_files, exercises_of
from tinyvllm.course.grading.running import run_notebook
from tinyvllm.course.layout import CourseError, key_as_typed, read_notebook, root
from tinyvllm.course.notebook.steps import checks_in
from tinyvllm.course.saved import progress


def check(arguments: Namespace) -> int:
    files = {key: root() / "exercises" / name for key, name in exercise_files().items()}
    del files[WARM_UP]
    if arguments.number is None:
        _show_progress(files)
        show_engine()
        return 0
    if (number := key_as_typed(arguments.number)) in PARTS:
        files[number] = root() / "exercises" / PARTS[number].notebook
    elif number not in files:
        raise CourseError(
            f"There are exercises for {', '.join(files)}, and none for {number}. "
            f"The builds are {', '.join(PARTS)}."
        )
    if arguments.timeout <= 0:
        raise CourseError("--timeout must be more than 0 seconds")
    if not (file := files[number]).exists():
        raise CourseError(
            f"exercises/{file.name} is missing. `tinyvllm course exercises` makes it."
        )
    copies = f"{file.stem}[!_]*.ipynb" if number in PARTS else f"{number}[!a-z]*.ipynb"
    others = sorted(each.name for each in file.parent.glob(copies) if each != file)
    print(f"Checking exercises/{file.name}" + f", and not {', '.join(others)}" * bool(others) + ".")
    return _grade(number, file, arguments.timeout)


def _titles(number: str, file: Path) -> dict[str, str]:
    """Of the exercises that are set, and of retired ones that this notebook still has."""
    present = {key for cell in read_notebook(file)["cells"] for key, _ in checks_in(cell["source"])}
    if number in PARTS:
        return {BUILD: PARTS[number].title}
    return {k: x.title for k, x in exercises_of(number).items() if not x.is_retired or k in present}


def _grade(number: str, file: Path, timeout: int) -> int:
    exercises = _titles(number, file)
    best: dict[str, Verdict] = {}
    for name in exercises:  # No mark outlives this run, however it ends.
        progress.record(number, name, "failed")
    for event in run_notebook(file, timeout):
        if not isinstance(event, Verdict):
            print(event, flush=True)
        elif event.number == number:
            print(event.text, flush=True)
            if event.name not in best or best[event.name].status != "passed":
                best[event.name] = event
    for name, title in exercises.items():
        if verdict := best.get(name):
            progress.record(number, name, verdict.status, verdict.judged)
        else:
            print(f"{MARKS['failed']} {title}: its check did not run to the end.")
    passed = sum(name in best and best[name].status == "passed" for name in exercises)
    print(f"\n{passed} of {len(exercises)} passed.")
    return 0 if passed == len(exercises) else 1


def _show_progress(files: dict[str, Path]) -> None:
    recorded, every = progress.read_progress(), []
    for number, file in files.items():
        statuses = recorded.get(number, {})
        names = [k for k, x in exercises_of(number).items() if not x.is_retired or k in statuses]
        marks = [_mark(number, name, statuses.get(name, "unfilled"), file) for name in names]
        print(f"{number:<4}{' '.join(marks):<16} {' '.join(file.stem.split('_')[1:])}")
        every += marks
    passed = every.count(MARKS["passed"])
    print(f"\n{passed} of {len(every)} passed. `tinyvllm check NN` checks one.")
    if EDITED in every:
        print(f"{EDITED} marks an answer that has been edited since it passed.")


def _mark(number: str, name: str, status: str, file: Path) -> str:
    with contextlib.suppress(CourseError, OSError):  # One damaged notebook must not hide the rest.
        if status == "passed" and progress.is_edited_since(number, name, file):
            return EDITED
    return MARKS.get(status, MARKS["failed"])
