"""Runs notebooks on a GPU, and stores their outputs and timings: python -m tests.course.record."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"


def record(file):
    notebook = nbformat.read(file, as_version=4)
    NotebookClient(
        notebook,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": file.parent}},
    ).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # A widget dies with its kernel, and would then hide the picture that is beside it.
            output.get("data", {}).pop(WIDGET, None)
    nbformat.write(notebook, file)


if __name__ == "__main__":
    os.environ["TINYVLLM_RECORD"] = "1"
    for name in sys.argv[1:]:
        record(Path(name))
