"""What there are marks for."""

from collections.abc import Sequence
from pathlib import Path

from tinyvllm.course.building.judging import BUILD
from tinyvllm.course.building.parts import PARTS
from tinyvllm.course.exercises import WARM_UP, exercise_files, exercises_of
from tinyvllm.course.layout import CourseError, key_as_typed, key_of

Assignment = dict[str, dict[str, str]]  # A notebook's key, then an exercise's name, to its title.


def notebook_names() -> dict[str, str]:
    """Of every notebook in exercises/, by its key."""
    names = exercise_files() | {name: part.notebook for name, part in PARTS.items()}
    return {key: name for key, name in names.items() if key != WARM_UP}


def assignment_of(chosen: Sequence[str] | None) -> Assignment:
    names = notebook_names()
    keys = [_key_for(word) for each in chosen or names for word in each.split(",") if word]
    if unknown := [key for key in keys if key not in names]:
        raise CourseError(
            f"--only takes no {unknown[0]!r}. There are exercises for "
            f"{', '.join(key for key in names if key not in PARTS)}. "
            f"The builds are {', '.join(PARTS)}."
        )
    return {key: _titles(key) for key in names if key in keys}


def _key_for(word: str) -> str:
    file = Path(word.strip().lower())
    return file.name if file.name in PARTS else key_as_typed(key_of(file))


def _titles(key: str) -> dict[str, str]:
    if key in PARTS:
        return {BUILD: PARTS[key].title}
    return {name: each.title for name, each in exercises_of(key).items() if not each.is_retired}
