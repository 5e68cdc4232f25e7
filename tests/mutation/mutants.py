"""Small wrong edits to CUDA or Python: a dropped line, or a changed operator, constant or index."""

import ast
import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import Comment, Number, String

SWAPS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "%": "/", "**": "*",
    "+=": "-=", "-=": "+=", "*=": "+=", "/=": "*=", "|=": "&=",
    "<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==",
    "&&": "||", "||": "&&", "and": "or", "or": "and", "<<": ">>", ">>": "<<", "^": "|", "&": "|",
    "min": "max", "max": "min", "fmaxf": "fminf", "fminf": "fmaxf", "any": "all", "all": "any",
    "break": "continue", "continue": "break",
}  # fmt: skip
CONSTANTS = {"True": "False", "False": "True", "true": "false", "false": "true"}
INDICES = {
    "threadIdx": "blockIdx", "blockIdx": "threadIdx", "blockDim": "gridDim", "gridDim": "blockDim",
}  # fmt: skip

_OPERATOR = re.compile(r"(?<=\S )[-+*/%<>=!&|^]{1,2}(?=\s)|\b[A-Za-z]+\b")
_SUBSCRIPT = re.compile(r"(?<=[\w\])])\[([^\[\],:]+)\]")
_BARRIER = re.compile(r"__sync(threads|warp)\(|__threadfence")
_DECLARATION = re.compile(r"\s*(?!else|return)(?:[\w:<>]+[*&]?\s+)+[*&]?\w+\s*[=\[;,({]")
_NOT_A_STEP = re.compile(r"\s*(#|static_assert|using |template|from |import |@)")


class Mutant(NamedTuple):
    kind: str
    line: int
    label: str  # "old line => new line". It outlives edits to the rest of the file.
    text: str


def mutants(text, is_python, seed=0):
    """Every dropped barrier, and for each other line one edit, which the seed chooses."""
    lines, seen, chosen = text.split("\n"), Counter(), []
    for row, edits in sorted(_edits(text, is_python).items()):
        old = " ".join(lines[row].split())
        seen[old] += 1
        pick = random.Random(f"{seed} {old} {seen[old]}")
        kind = "barrier" if "barrier" in edits else pick.choice(sorted(edits))
        new, count = pick.choice(edits[kind])
        again = f" ({seen[old]})" if seen[old] > 1 else ""
        label = f"{old}{again} => {' '.join(new.split())}"
        edited = [*lines[:row], new, *[""] * (count - 1), *lines[row + count :]]
        chosen.append(Mutant(kind, row + 1, label, "\n".join(edited)))
    return chosen


def _edits(text, is_python):
    """For each row and kind of edit, the new lines, each with how many old lines it replaces."""
    code, numbers = _code_only(text, is_python)
    lines, edits = text.split("\n"), defaultdict(lambda: defaultdict(list))

    def replace(kind, start, end, new):
        row, begins = text.count("\n", 0, start), text.rfind("\n", 0, start) + 1
        if not _NOT_A_STEP.match(lines[row]):
            line = lines[row][: start - begins] + new + lines[row][end - begins :]
            edits[row][kind].append((line, 1))

    for found in _OPERATOR.finditer(code):
        for kind, table in (("operator", SWAPS), ("constant", CONSTANTS), ("index", INDICES)):
            if found[0] in table:
                replace(kind, *found.span(), table[found[0]])
    for start, number in numbers:
        if code[start] != " " and (digits := re.match(r"\d+(?![xXb\d_])", number)):
            replace("constant", start, start + digits.end(), str(int(digits[0]) + 1))
    for found in _SUBSCRIPT.finditer(code):
        if found[1].strip() and "\n" not in found[1]:
            replace("index", *found.span(1), "1" if found[1] == "0" else "0")
    for row, count, new in _python_drops(text) if is_python else _cuda_drops(code):
        edits[row]["barrier" if _BARRIER.search(lines[row]) else "line"].append((new, count))
    return edits


def _code_only(text, is_python):
    """The text with blanks for its comments, strings and annotations; and where its numbers are."""
    code, numbers = list(text), []
    for start, kind, value in (PythonLexer() if is_python else CudaLexer()).get_tokens_unprocessed(
        text + "\n"
    ):
        if kind in Comment or kind in String:
            code[start : start + len(value)] = re.sub(r"[^\n]", " ", value)
        elif kind in Number:
            numbers.append((start + value.startswith("-"), value.lstrip("-")))
    rows = "".join(code)[: len(text)].split("\n")
    for node in ast.walk(ast.parse(text)) if is_python else []:
        # The words of an error are as free as a comment's, and so is what they quote.
        for part in filter(
            None, (getattr(node, x, None) for x in ("annotation", "returns", "exc"))
        ):
            for row in range(part.lineno - 1, part.end_lineno):
                start = part.col_offset if row == part.lineno - 1 else 0
                end = part.end_col_offset if row == part.end_lineno - 1 else len(rows[row])
                rows[row] = rows[row][:start] + " " * len(rows[row][start:end]) + rows[row][end:]
    return "\n".join(rows), numbers


def _python_drops(text):
    steps = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise, ast.Delete, ast.Break)
    for node in ast.walk(ast.parse(text)):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, (*steps, ast.Continue)) and not is_docstring:
            yield node.lineno - 1, node.end_lineno - node.lineno + 1, " " * node.col_offset + "pass"


def _cuda_drops(code):
    before = ""
    for row, line in enumerate(code.split("\n")):
        is_whole = line.count("(") == line.count(")") and line.count("{") == line.count("}")
        begins = before.endswith((";", "{", "}", ")", "else"))
        is_step = not (_DECLARATION.match(line) or _NOT_A_STEP.match(line))
        if line.startswith(" ") and line.rstrip().endswith(";") and is_whole and begins and is_step:
            yield row, 1, ";"
        before = line.rstrip() or before
