import pytest

pytestmark = pytest.mark.slow

KERNEL, LAUNCHER = "kernels/rmsnorm.cu", "kernels/rmsnorm.py"
USE = """
import numpy as np
import tinyvllm.model.llama as llama
from tinyvllm.device import bf16, to_device, to_host
def packaged():
    x = to_device(np.full((1, 8), 5.0), bf16)
    llama.rmsnorm(x, x, to_device(np.ones(8), bf16), 0.0)
    return float(to_host(x)[0, 0])
"""


def doubled(scratch):
    return scratch.cell_for(KERNEL).replace("* scale", "* 2 * scale")


def test_an_unchanged_cell_writes_nothing(scratch, state_folder):
    files = [scratch.root / "tinyvllm" / path for path in (KERNEL, LAUNCHER)]
    before = [file.stat().st_mtime_ns for file in files]
    promote = f"%%promote {KERNEL} {LAUNCHER}\nassert packaged() == 1"
    results = scratch.cells(USE, scratch.cell_for(KERNEL), scratch.cell_for(LAUNCHER), promote)
    assert all(passed for passed, _ in results), results
    assert [file.stat().st_mtime_ns for file in files] == before
    assert not state_folder.exists()


@pytest.mark.parametrize("in_git", [True, False])
def test_a_changed_kernel_goes_live_and_reset_keeps_a_copy(scratch, state_folder, in_git):
    original = scratch.text(f"tinyvllm/{KERNEL}")
    if in_git:
        scratch.commit()
    results = scratch.cells(
        USE,
        doubled(scratch),
        "assert packaged() == 1, 'a draft is not yet in the package'",
        f"%%promote {KERNEL}\nassert packaged() == 2",
        "assert packaged() == 2",
    )
    assert all(passed for passed, _ in results), results
    assert scratch.text(f"tinyvllm/{KERNEL}") == original.replace("* scale", "* 2 * scale")

    assert f"restored {KERNEL}" in scratch.tinyvllm("course", "reset").stdout
    assert scratch.text(f"tinyvllm/{KERNEL}") == original
    copies = [file.read_text() for file in state_folder.glob(f"backups/*/tinyvllm/{KERNEL}")]
    assert any("2 * scale" in copy for copy in copies)
    assert "Nothing had to change" in scratch.tinyvllm("course", "reset").stdout


def test_a_changed_module_reaches_those_that_imported_it(scratch):
    cell = scratch.cell_for(LAUNCHER).replace("chunks, eps)", "chunks, 75.0)")
    promote = f"%%promote {LAUNCHER}\nassert packaged() == 0.5"
    results = scratch.cells(USE, cell, promote, "assert packaged() == 0.5")
    assert all(passed for passed, _ in results), results
    assert scratch.python("-c", USE + "assert packaged() == 0.5").returncode == 0


def test_a_failed_check_changes_nothing_on_disk_or_in_memory(scratch):
    before = [scratch.text(f"tinyvllm/{path}") for path in (KERNEL, LAUNCHER)]
    *_, promotion, after = scratch.cells(
        USE,
        doubled(scratch),
        scratch.cell_for(LAUNCHER).replace("chunks, eps)", "chunks, 11.0)"),
        f"%%promote {KERNEL} {LAUNCHER}\nassert packaged() == 1",
        "assert packaged() == 1",
    )
    assert not promotion[0]
    assert "nothing was promoted" in promotion[1]
    assert after[0], after
    assert [scratch.text(f"tinyvllm/{path}") for path in (KERNEL, LAUNCHER)] == before


def test_misused_magics_say_what_is_wrong(scratch):
    kernel = "%%cuda\n__global__ void f() {\n    BODY\n}"
    cases = [
        ("%%cuda ../outside.cu\n// x", "not a path that can be promoted"),
        ("%%module device/kernel.py\nx = 1", "not a path that can be promoted"),
        ("%%cuda -D N=x\n// x", "NAME=INTEGER"),
        ("%%cuda kernels/reduce.cuh --part 2\n// x", "Part 1 of kernels/reduce.cuh is missing"),
        (f"%%promote {KERNEL}\nassert True", "Run every cell"),
        ("%%promote kernels/new.cu\nassert True", "No saved notebook"),
        (kernel.replace("BODY", ""), None),
        (kernel.replace("BODY", "oops();"), "cell, line 3:  oops();"),
        ("f[1, 1]()", "f did not compile"),
    ]
    results = scratch.cells(*(cell for cell, _ in cases))
    for (cell, words), (passed, printed) in zip(cases, results, strict=True):
        assert passed if words is None else (not passed and words in printed), (cell, printed)


def test_sync_finds_drift_and_copies_either_way(scratch):
    def check():
        result = scratch.tinyvllm("course", "sync", "--check")
        return result.returncode, result.stdout.strip()

    header, notebook = "tinyvllm/kernels/reduce.cuh", "notebooks/06_rmsnorm.ipynb"
    original = scratch.text(notebook)
    scratch.edit(header, "constexpr unsigned", "// One more line.\nconstexpr unsigned")
    scratch.edit(header, "// The block must be", "// A block must be")
    assert check() == (1, "kernels/reduce.cuh differs from 06_rmsnorm.ipynb")
    scratch.tinyvllm("course", "sync", "--to-notebooks")
    assert check()[0] == 0
    assert '--part 2\\n",\n    "// A block must be' in scratch.text(notebook)

    (scratch.root / notebook).write_text(original)
    scratch.tinyvllm("course", "sync", "--to-package")
    assert check()[0] == 0
    assert "One more line" not in scratch.text(header)

    (scratch.root / "tinyvllm/kernels/stray.cuh").write_text(scratch.text(header))
    (scratch.root / header).unlink()
    assert check()[0] == 1
    assert "stray.cuh is an orphan" in check()[1]
    assert "reduce.cuh is missing" in check()[1]
