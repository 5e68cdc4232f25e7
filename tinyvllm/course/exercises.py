"""Runs the check of an exercise, and tells the learner how it went."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from tinyvllm.course import checks, progress
from tinyvllm.course.cell_kernel import CellKernel
from tinyvllm.course.comparing import Mistake
from tinyvllm.course.feedback import describe
from tinyvllm.course.layout import CourseError
from tinyvllm.course.suites import on_each_device
from tinyvllm.device import Kernel
from tinyvllm.kernels import loader

MARKS = {"passed": "✓", "failed": "✗", "unfilled": "○"}


class Exercise(NamedTuple):
    """`check` raises if the answer is wrong. It is handed the answer, unless that `replaces` a
    kernel file: then it calls the package's launcher, which finds the answer in the file's place.
    """

    title: str
    check: Callable[..., None]
    replaces: str | None = None
    is_kept: bool = False  # For --my-kernels.


def exercises_of(number: str) -> dict[str, Exercise]:
    for module in pkgutil.iter_modules(checks.__path__):
        if module.name.startswith(f"n{number}_"):
            found = importlib.import_module(f"{checks.__name__}.{module.name}")
            return dict(found.EXERCISES)
    raise CourseError(f"Notebook {number} has no exercises")


class Exercises:
    """With `solutions`, a wrong answer raises, and nothing counts as the learner's progress."""

    def __init__(self, number: str, solutions: bool = False) -> None:
        self.number, self.solutions, self.exercises = number, solutions, exercises_of(number)

    def check(self, name: str, answer: Any) -> None:
        if name not in self.exercises:
            raise CourseError(f"The exercises here are {', '.join(self.exercises)}, not {name!r}")
        exercise = self.exercises[name]
        status, feedback = judge(exercise, answer)
        if self.solutions and status != "passed":
            raise Mistake(feedback)
        if status == "passed" and exercise.is_kept and not self.solutions:
            assert exercise.replaces is not None
            progress.save_kernel(exercise.replaces, _cell_text(answer.kernel))
            feedback += " `tinyvllm generate --my-kernels` now runs the model on your kernel."
        print(f"{MARKS[status]} {exercise.title}: {feedback}")
        if not self.solutions:
            progress.record(self.number, name, status)


def judge(exercise: Exercise, answer: Any) -> tuple[str, str]:
    try:
        run_check(exercise, answer)
    except NotImplementedError:
        return "unfilled", "not filled in yet. Write your answer, run its cell, then run this one."
    except Exception as error:
        return "failed", f"not yet.\n{describe(error)}".replace(
            f"  {exercise.replaces},", "  cell,"
        )
    return "passed", "passed."


def run_check(exercise: Exercise, answer: Any) -> None:
    if isinstance(answer, CellKernel):
        answer = answer.kernel
    on_each_device(lambda: _run(exercise, answer))()


def _run(exercise: Exercise, answer: Any) -> None:
    if exercise.replaces is None:
        exercise.check(answer)
    else:
        with loader.replaced({exercise.replaces: _cell_text(answer)}):
            exercise.check()


def _cell_text(answer: Any) -> str:
    if not isinstance(answer, Kernel):
        raise Mistake(f"This check needs the kernel from a %%cuda cell, and was given {answer!r}.")
    return next(iter(answer.module.source.files.values()))
