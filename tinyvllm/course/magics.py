"""`%%cuda`, `%%module` and `%%promote`. docs/course.md describes them."""

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class

from tinyvllm.course import live
from tinyvllm.course.cells import file_text, saved_pieces
from tinyvllm.course.comparing import Mistake
from tinyvllm.course.feedback import CELL_LABEL, describe
from tinyvllm.course.layout import CourseError
from tinyvllm.course.promotion import write_package
from tinyvllm.course.workspace import Workspace


@magics_class
class CourseMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.workspace = Workspace(shell.user_ns)
        shell.events.register("post_run_cell", lambda result: self.workspace.pair_launchers())

    @cell_magic
    def cuda(self, line: str, cell: str) -> None:
        """Compile CUDA, and make each kernel a variable of the same name."""
        self.workspace.cuda(line, cell)

    @cell_magic
    def module(self, line: str, cell: str) -> None:
        """Run Python as a draft of a file of the package."""
        self.workspace.module(line, cell)

    @cell_magic
    def promote(self, line: str, cell: str) -> None:
        """Run this cell with the named drafts in the package. If it passes, they stay there."""
        paths, saved = line.split(), saved_pieces()
        if not paths or not cell.strip():
            raise CourseError("%%promote takes the paths of drafts, and its cell is their check.")
        for path in paths:
            if path not in saved:
                raise CourseError(f"No saved notebook has a cell for {path}. Save, and try again.")
            if not saved[path].parts.keys() <= self.workspace.drafts.get(path, {}).keys():
                raise CourseError(f"Run every cell of {path} before you promote it.")
        drafts = {path: self.workspace.drafts[path] for path in paths}
        try:
            with live.trying(drafts) as old:
                names = self.workspace.names
                exec(live.compile_text("\n" + cell, f"{CELL_LABEL}promote>"), names)
                changed = write_package(
                    {path: file_text(path, saved[path].notebook, drafts[path]) for path in paths}
                )
        except Exception as error:
            raise Mistake(
                f"The check failed, so nothing was promoted.\n{describe(error)}"
            ) from None
        self.workspace.follow_package(paths, old)
        for path in paths:
            outcome = "written" if path in changed else "the package already has exactly this"
            print(f"✓ tinyvllm/{path}: {outcome}")
