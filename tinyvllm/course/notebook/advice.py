"""What to add under a cell's error: which cell to run, or which changed file may be the cause."""

import sys

from tinyvllm.course import live, originals
from tinyvllm.course.cell_kernel import UNFILLED
from tinyvllm.course.layout import CourseError
from tinyvllm.course.notebook.sheet import Sheet
from tinyvllm.course.notebook.steps import names_made, steps_of
from tinyvllm.kernels import loader


def advice_on(error: BaseException, source: str, sheet: Sheet) -> str:
    if isinstance(error, (CourseError, KeyboardInterrupt)):
        return ""
    if reasons := [x.error for x in steps_of(source) if isinstance(x.error, CourseError)]:
        return str(reasons[0])
    if isinstance(error, NameError) and (advice := _cell_to_run(error.name or "", sheet)):
        return advice
    if isinstance(error, SyntaxError) and not str(error.filename).endswith(".py"):
        is_cuda = "__global__" in source or UNFILLED in source
        return "If this cell is CUDA, its first line must be %%cuda." if is_cuda else ""
    suspects = [path for path in originals.changed_files() if _is_in_use(path, error)]
    return originals.way_back(suspects, "The cause may be") if suspects else ""


def _cell_to_run(name: str, sheet: Sheet) -> str:
    cells, running = sheet.view(sheet.likeliest_file())
    makers = [i for i, x in enumerate(cells) if x.is_code and name in names_made(x.source)]
    if not (makers := [index for index in makers if index != running]):
        return ""
    index = max((each for each in makers if each < running), default=makers[0])
    lines = cells[index].source.strip().split("\n")
    opening = next((line for line in lines if line.strip() not in ("", "%%cuda")), "")
    side = "above" if index < running else "below"
    where = f"{name} comes from the cell {side} that begins `{opening:.70}`."
    if sheet.has_run(cells[index].source):
        return f"{where} That cell did not get so far: mend its error, and run it again."
    return f"{where} Run that first. Run → Run All Above Selected Cell catches up on every cell."


def _is_in_use(path: str, error: BaseException) -> bool:
    if not path.endswith(".py"):
        return loader.has_read(path.removeprefix("kernels/"))
    # A module that failed to import is not among the imported.
    return live.module_name(path) in sys.modules or isinstance(error, (ImportError, SyntaxError))
