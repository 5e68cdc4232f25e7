"""The committed notebooks, exercises, docs and package agree with each other."""

import json
import re

import nbformat
import pytest

from tests.course.record import WIDGET
from tests.driving import ROOT
from tinyvllm.course.building import solutions
from tinyvllm.course.experiments import measuring
from tinyvllm.course.layout import notebooks_in, read_notebook
from tinyvllm.course.promoting import originals, sync
from tinyvllm.course.saved import generation

NOTEBOOKS = [
    file for each in ("notebooks", "solutions", "exercises") for file in notebooks_in(each)
]
RUN = notebooks_in("notebooks") + notebooks_in("solutions")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def name_of(file):
    return str(file.relative_to(ROOT))


def prose_of(file):
    if file.suffix == ".md":
        return file.read_text()
    cells = read_notebook(file)["cells"]
    return "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")


def test_the_package_is_what_the_notebooks_say():
    assert sync.promoted_files()
    assert sync.problems() == []


def test_reset_would_restore_what_the_notebooks_say():
    assert sorted(originals.original_pieces()) == sync.promoted_files()
    assert originals.changed_files() == [], "Run `tinyvllm course sync --originals`"


def test_the_builds_are_solved_with_the_lessons_code():
    assert solutions.refresh(write=False) == [], "Run `tinyvllm course sync --originals`"


def test_the_exercises_are_in_step_with_the_solutions():
    assert generation.outdated() == []


@pytest.mark.parametrize("file", NOTEBOOKS + PAGES, ids=name_of)
def test_links_resolve(file):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", prose_of(file), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (file.parent / target).exists()] == []
    if file.suffix == ".ipynb":
        nbformat.validate(nbformat.read(file, 4))


def test_every_timing_has_a_record_from_a_gpu():
    code = "".join(
        c["source"] for f in notebooks_in("notebooks") for c in read_notebook(f)["cells"]
    )
    record = json.loads(measuring.RECORD.read_text())
    assert set(re.findall(r'@on_gpu\("(.*?)"', code)) == set(record)
    assert all(entry["device"].startswith("NVIDIA") for entry in record.values())


@pytest.mark.parametrize("file", RUN, ids=name_of)
def test_committed_outputs_are_whole_and_clean(file):
    cells = [cell for cell in read_notebook(file)["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [each for each in outputs if "ename" in each or each.get("name") == "stderr"]
    assert not [each for each in outputs if WIDGET in each.get("data", {})]


@pytest.mark.parametrize("file", RUN, ids=name_of)
def test_committed_outputs_come_from_the_recorded_card(file):
    outputs = [
        output for cell in read_notebook(file)["cells"] for output in cell.get("outputs", ())
    ]
    cards = {entry["device"] for entry in json.loads(measuring.RECORD.read_text()).values()}
    assert len(cards) == 1, "Lessons compare each other's timings, so record them all on one card"
    assert set(re.findall(r"tinyvllm: running on ([\w ]+)", json.dumps(outputs))) <= cards
