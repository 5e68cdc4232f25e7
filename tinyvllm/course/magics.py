"""`%%cuda`, `%%module` and `%%promote`. docs/course.md describes them."""

from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class

from tinyvllm.course import live
from tinyvllm.course.cells import file_text, join_parts, parse_marker, saved_pieces
from tinyvllm.course.layout import CourseError
from tinyvllm.course.placeholder import UNFILLED, Placeholder, kernel_names
from tinyvllm.course.promotion import promote
from tinyvllm.device import CompileError, Module, Source, current
from tinyvllm.device.source import blank_comments
from tinyvllm.kernels import loader


@magics_class
class CourseMagics(Magics):
    """A cell with a path is a draft of that file: later cells see it, and the package does not."""

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.names: dict[str, Any] = shell.user_ns
        self.drafts: dict[str, dict[int, str]] = defaultdict(dict)
        self.draft_modules: dict[str, ModuleType] = {}
        self.compiled: dict[str, Module] = {}

    @cell_magic
    def cuda(self, line: str, cell: str) -> None:
        """Compile CUDA, and make each kernel a variable of the same name."""
        path, part, defines = parse_marker("cuda", line)
        text = self._draft(path, part, cell) if path else cell
        if UNFILLED in blank_comments(text):
            self.names |= {name: Placeholder(name) for name in kernel_names(text)}
            print(f"Not compiled yet: put your code in place of {UNFILLED}.")
            return
        try:
            # The empty line stands for the magic's own, so that line numbers are the cell's.
            module = self._module(Path(path).name if path else "cell", "\n" + text, defines)
            current().prepare(module)
        except CompileError as error:
            # Otherwise the last version that did compile would go on running under these names.
            self.names |= {name: Placeholder(name, error) for name in kernel_names(text)}
            raise
        self.names |= module.kernels

    @cell_magic
    def module(self, line: str, cell: str) -> None:
        """Run Python as a draft of a file of the package."""
        path, part, _ = parse_marker("module", line)
        assert path is not None
        module = live.build_module(path, "\n" + self._draft(path, part, cell), self.draft_modules)
        if vars(module).get("load") is loader.load:
            vars(module)["load"] = self._load
        self.draft_modules[module.__name__] = module
        self.names |= {name: value for name, value in vars(module).items() if name[0] != "_"}

    @cell_magic
    def promote(self, line: str, cell: str) -> None:
        """Run this cell with the named drafts in the package. If it passes, they stay there."""
        paths, saved = line.split(), saved_pieces()
        if not paths or not cell.strip():
            raise CourseError("%%promote takes the paths of drafts, and its cell is their check.")
        for path in paths:
            if path not in saved:
                raise CourseError(f"No saved notebook has a cell for {path}. Save, and try again.")
            if not saved[path].parts.keys() <= self.drafts[path].keys():
                raise CourseError(f"Run every cell of {path} before you promote it.")
        texts = {path: file_text(path, saved[path].notebook, self.drafts[path]) for path in paths}
        check = live.compile_text("\n" + cell, "the promotion's check")
        try:
            changed = promote(texts, lambda: exec(check, self.names), self.names)
        except Exception:
            print("The check failed, so nothing was promoted.")
            raise
        for path in paths:
            self.draft_modules.pop(live.module_name(path), None)
            outcome = "written" if path in changed else "the package already has exactly this"
            print(f"✓ tinyvllm/{path}: {outcome}")

    def _draft(self, path: str, part: int, cell: str) -> str:
        """Keep the cell, and return the file as far as its end."""
        parts = self.drafts[path]
        parts[part] = cell
        return join_parts(path, {number: parts[number] for number in parts if number <= part})

    def _read(self, name: str) -> str:
        parts = self.drafts.get(path := f"kernels/{name}")
        return "\n" + join_parts(path, parts) if parts else loader.read(name)

    def _module(self, name: str, text: str, defines: dict[str, int]) -> Module:
        source = Source.assemble({name: text}, defines, self._read)
        return self.compiled.setdefault(source.text, Module(source, checked=True))

    def _load(self, name: str, **defines: int) -> Module:
        return self._module(name, self._read(name), defines)
