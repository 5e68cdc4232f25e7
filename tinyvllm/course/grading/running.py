"""Starts the worker, and ends it by force when a cell takes too long."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from tinyvllm.course.exercises import Verdict
from tinyvllm.course.layout import CourseError, read_notebook, root

STARTING_SECONDS = 300


def run_notebook(file: Path, timeout: float) -> Iterator[Verdict | str]:
    """Yield the checks' verdicts, and a message for each cell that fails.

    A cell that hangs or kills the process costs only itself: the rest are run in a new process.
    """
    cells = [cell | {"id": str(index)} for index, cell in enumerate(read_notebook(file)["cells"])]
    indices = [index for index, cell in enumerate(cells) if cell["cell_type"] == "code"]
    reached = -1
    while True:
        running, deadline = None, time.monotonic() + STARTING_SECONDS
        with _worker() as pipe:
            pipe.send((str(file.parent), cells, indices))
            while pipe.poll(max(0, deadline - time.monotonic())):
                try:
                    kind, content = pipe.recv()
                except (EOFError, ConnectionError):
                    cause = "Python crashed, or was made to exit"
                    break
                if kind == "done":
                    return
                if kind == "start":
                    running, deadline = content, time.monotonic() + timeout
                elif running is not None and running > reached:
                    yield content if kind == "verdict" else f"In cell {running + 1}: {content}"
            else:
                cause = f"Stopped after {timeout:g} s"
        if running is None:
            raise CourseError("Python did not start. `tinyvllm doctor` may say why.")
        opening = cells[running]["source"].strip().partition("\n")[0]
        yield f"{cause}, in cell {running + 1}, which begins `{opening:.60}`."
        reached = max(reached, running)
        indices.remove(running)


@contextlib.contextmanager
def _worker() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs:
        process = psutil.Popen(
            [sys.executable, "-m", "tinyvllm.course.grading.worker", str(theirs.fileno())],
            cwd=root(),
            env=os.environ | {"MPLBACKEND": "agg"},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        theirs.close()
        try:
            yield ours
        finally:
            for each in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
