"""Stubs fail. That the solutions pass, nbval shows."""

import re

import pytest

from tinyvllm.course.exercises import exercises_of
from tinyvllm.course.generation import fresh_exercises
from tinyvllm.course.layout import notebooks_in, read_notebook, write_notebook

pytestmark = pytest.mark.slow
SOLUTIONS = {file.name[:2]: file for file in notebooks_in("solutions")}


def code_of(notebook):
    return [cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("number", SOLUTIONS)
def test_no_stub_passes(number, scratch):
    results = scratch.cells(*code_of(fresh_exercises(read_notebook(SOLUTIONS[number]))))
    assert all(ran for ran, _ in results), results
    marks = re.findall(r"^([✓✗○]) (.*?): ", "".join(text for _, text in results), re.MULTILINE)
    exercises = exercises_of(number)
    assert len(exercises) >= 3
    assert marks == [("✗" if name == "debug" else "○", x.title) for name, x in exercises.items()]


def test_from_an_answer_to_the_real_model(scratch, state_folder):
    file = scratch.root / "exercises" / SOLUTIONS["06"].name
    solution = read_notebook(SOLUTIONS["06"])
    notebook = fresh_exercises(solution)
    talk = ["generate", "The capital of France is", "--max-tokens", "1", "--my-kernels"]
    assert "no kernels yet" in scratch.tinyvllm(*talk).stderr

    notebook["cells"][3]["source"] = solution["cells"][3]["source"]
    notebook["cells"][6]["source"] = "%%cuda\n__global__ void rmsnorm() { oops }"
    notebook["cells"][9]["source"] = "while True: pass"
    write_notebook(file, notebook)
    result = scratch.tinyvllm("check", "6", "--timeout", "20")
    assert result.returncode == 1
    for words in ("✓ Rebuild", "did not compile", "Stopped after 20 s", "1 of 3 passed"):
        assert words in result.stdout, result.stdout + result.stderr
    assert re.search(r"06  ✓ ✗ ✗ +rmsnorm", scratch.tinyvllm("check").stdout)

    assert scratch.tinyvllm(*talk).stdout == " Paris\n"
    kernel = state_folder / "my_kernels" / "rmsnorm.cu"
    kernel.write_text(kernel.read_text().replace("* scale", "* -scale"))
    spoiled = scratch.tinyvllm(*talk)
    assert spoiled.returncode == 0
    assert spoiled.stdout != " Paris\n"
