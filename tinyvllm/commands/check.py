"""`tinyvllm check`."""

import re
import subprocess
from argparse import Namespace
from pathlib import Path
from typing import Any

from tinyvllm.course.exercises import MARKS, exercises_of
from tinyvllm.course.layout import CourseError, notebooks_in, read_notebook
from tinyvllm.course.progress import read_progress, record


def check(arguments: Namespace) -> int:
    files = {file.name[:2]: file for file in notebooks_in("exercises")}
    if arguments.number is None:
        _show_progress(files)
        return 0
    if (number := arguments.number.zfill(2)) not in files:
        raise CourseError(f"There are exercises for {', '.join(files)}, and none for {number}")
    verdicts = _run(files[number], arguments.timeout)
    exercises = exercises_of(number)
    passed = 0
    for name, exercise in exercises.items():
        verdict = verdicts.get(exercise.title)
        passed += verdict == MARKS["passed"]
        if verdict is None:
            print(f"{MARKS['failed']} {exercise.title}: its check did not run to the end.")
            record(number, name, "failed")
    print(f"\n{passed} of {len(exercises)} passed.")
    return 0 if passed == len(exercises) else 1


def _show_progress(files: dict[str, Path]) -> None:
    progress, every = read_progress(), []
    for number, file in files.items():
        statuses = [progress.get(number, {}).get(name, "unfilled") for name in exercises_of(number)]
        marks = " ".join(MARKS[status] for status in statuses)
        print(f"{number}  {marks:<9} {file.stem[3:].replace('_', ' ')}")
        every += statuses
    print(f"\n{every.count('passed')} of {len(every)} passed. `tinyvllm check NN` checks one.")


def _run(file: Path, timeout: int) -> dict[str, str]:
    """Run the saved notebook afresh, printing feedback and errors. Return each title's mark."""
    import nbformat
    from nbclient import NotebookClient

    verdicts = {}

    def show(cell: dict[str, Any], **_: Any) -> None:
        for output in cell["outputs"]:
            if output["output_type"] == "error":
                late = output["ename"] == "KeyboardInterrupt"
                name = f"Stopped after {timeout} s" if late else output["ename"]
                print(f"{name}: {output['evalue']}")
            elif found := re.search(r"^([✓✗○]) (.*?): ", output.get("text", ""), re.MULTILINE):
                verdicts[found[2]] = found[1]
                print(output["text"][found.start() :].rstrip())

    client = NotebookClient(
        nbformat.from_dict(read_notebook(file)),
        kernel_name="python3",
        timeout=timeout,
        interrupt_on_timeout=True,
        allow_errors=True,
        coalesce_streams=True,
        resources={"metadata": {"path": str(file.parent)}},
        on_cell_executed=show,
    )
    client.execute(stderr=subprocess.DEVNULL)  # The kernel's own log. Cells' errors are shown.
    return verdicts
