"""Reads a cell as steps, each with the names that it makes and the names that it needs."""

import ast
import contextlib
import functools
import re
import symtable
from collections.abc import Iterator
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

from tinyvllm.course.cell_kernel import kernel_names
from tinyvllm.course.cells import magic_of, parse_marker
from tinyvllm.course.layout import CourseError

EVERYTHING = "*"  # What a star import makes.

_HOLDS_PYTHON = ("", "time", "capture", "promote")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True, eq=False)
class Step:
    """A Python statement, a whole `%%cuda` or `%%module` cell, or a cell that cannot be read."""

    kind: str  # "definition", "import", "statement", "cuda", "module" or "broken".
    text: str  # The whole cell. For Python, as IPython would translate it.
    makes: frozenset[str]
    needs: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()  # It assigns to a part of these.
    node: ast.stmt | None = None
    error: Exception | None = None


@functools.lru_cache(1024)
def steps_of(source: str) -> tuple[Step, ...]:
    magic, line, body = magic_of(source)
    try:
        if magic in ("cuda", "module"):
            return (_draft(magic, line, body, source),)
        if magic not in _HOLDS_PYTHON:
            return ()
        text = "\n" * bool(magic) + TransformerManager().transform_cell(body)
        if "run_line_magic('%" in text:
            raise SyntaxError("a cell magic must be on the first line")
        return tuple(_statement(node, text) for node in ast.parse(text).body)
    except (SyntaxError, ValueError) as error:
        late = re.search(r"^\s*(%%\w+)", body, re.MULTILINE)
        misplaced = late and CourseError(f"{late[1]} works only as the very first line of a cell.")
        return (Step("broken", source, _names_in(source), error=misplaced or error),)


def names_made(source: str) -> frozenset[str]:
    return frozenset().union(*(step.makes for step in steps_of(source)))


def names_defined(source: str) -> frozenset[str]:
    """Its functions, classes and kernels."""
    steps = [step for step in steps_of(source) if step.kind in ("definition", "cuda", "broken")]
    return frozenset().union(*(step.makes for step in steps))


def names_needed(source: str) -> frozenset[str]:
    return frozenset().union(*(step.needs for step in steps_of(source)))


def checks_in(source: str) -> Iterator[tuple[str, str]]:
    """The exercise and the answer's expression, for each `.check("name", answer)` of a cell."""
    for step in steps_of(source) if ".check(" in source else ():
        for node in ast.walk(step.node) if step.node else ():
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "check":
                given = [*node.args, *(each.value for each in node.keywords)]
                if len(given) == 2 and isinstance(given[0], ast.Constant):
                    yield str(given[0].value), ast.unparse(given[1])


def _draft(magic: str, line: str, body: str, source: str) -> Step:
    """A draft also makes its path, which is how a kernel that includes it finds its cell."""
    path = parse_marker(magic, line).path
    if magic == "cuda":
        makes = frozenset(kernel_names(body))
        needs = {f"kernels/{name}" for name in re.findall(r'#\s*include\s*"([^"]+)"', body)}
    else:
        makes = frozenset(name for name in names_made(body) if name[0] != "_")
        needs = {f"kernels/{name}" for name in re.findall(r'"(\w+\.cu)"', body)}
    own = {path} if path else set()
    return Step(magic, source, makes | own, frozenset(needs | own))


def _statement(node: ast.stmt, text: str) -> Step:
    if isinstance(node, _IMPORTS):
        names = frozenset((each.asname or each.name).partition(".")[0] for each in node.names)
        dotted = names if any("." in each.name for each in node.names) else frozenset()
        return Step("import", text, names, changes=dotted, node=node)
    table = symtable.symtable(ast.unparse(node), "cell", "exec")
    makes = {x.get_name() for x in table.get_symbols() if x.is_assigned() or x.is_imported()}
    makes -= {  # Python 3.12 lists a comprehension's variables with those around it.
        name.id
        for each in ast.walk(node)
        if isinstance(each, ast.comprehension)
        for name in ast.walk(each.target)
        if isinstance(name, ast.Name)
    } - {getattr(each, "id", "") for each in getattr(node, "targets", [])}
    needs = set(_globals_read(table)) | (makes if isinstance(node, ast.AugAssign) else set())
    is_definition = isinstance(node, _DEFINITIONS)
    changes = set() if is_definition else set(_assigned_into(node))
    kind = "definition" if is_definition else "statement"
    makes = {getattr(node, "name", "")} if is_definition else makes
    return Step(kind, text, frozenset(makes), frozenset(needs), frozenset(changes), node)


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and (symbol.is_referenced() or symbol.is_declared_global()):
            yield symbol.get_name()
    for child in table.get_children():
        yield from _globals_read(child)


def _assigned_into(node: ast.stmt) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, (ast.Attribute, ast.Subscript)) and isinstance(each.ctx, ast.Store):
            with contextlib.suppress(StopIteration):
                yield next(x.id for x in ast.walk(each.value) if isinstance(x, ast.Name))


def _names_in(source: str) -> frozenset[str]:
    """What a cell was meant to make, though it cannot be parsed."""
    found = re.findall(r"^\s*(?:def|class)\s+(\w+)|^(\w+)\s*=", source, re.MULTILINE)
    return frozenset([*kernel_names(source), *(defined or assigned for defined, assigned in found)])
