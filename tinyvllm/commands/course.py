"""`tinyvllm course sync`, `reset` and `exercises`."""

from argparse import Namespace

from tinyvllm.course import generation
from tinyvllm.course import sync as syncing
from tinyvllm.course.layout import state_folder


def sync(arguments: Namespace) -> int:
    if arguments.check:
        problems = syncing.problems()
        print("\n".join(problems) or "The package and the notebooks agree.")
        return 1 if problems else 0
    _report("copied", syncing.to_package() if arguments.to_package else syncing.to_notebooks())
    return 0


def reset(arguments: Namespace) -> int:
    _report("restored", syncing.reset(arguments.files))
    return 0


def exercises(arguments: Namespace) -> int:
    if arguments.check:
        lines = [f"exercises/{file.name} is out of date" for file in generation.outdated()]
    else:
        lines = generation.update()
    print("\n".join(lines) or "The exercises are up to date.")
    return 1 if lines and arguments.check else 0


def _report(verb: str, paths: list[str]) -> None:
    for path in paths:
        print(f"{verb} {path}")
    backups = state_folder() / "backups"
    print(f"Whatever was replaced is kept in {backups}." if paths else "Nothing had to change.")
