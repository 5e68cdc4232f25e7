"""Finds a brace with no partner. A compiler notices one only much later, often past the end."""

import re


def stray_brace(code: str) -> tuple[int, str] | None:
    """The line and the complaint, for code whose comments and strings have been blanked."""
    code = re.sub(r"'(?:\\.|[^'\\\n])'", "", code)
    if code.count("{") == code.count("}") or re.search(r"#\s*(el|define.*[{}])", code):
        return None
    rows = code.split("\n")
    opened: list[int] = []
    crooked: list[tuple[int, int]] = []  # Pairs that are indented differently, and so suspect.
    extra: list[int] = []
    for number, row in enumerate(rows, start=1):
        for brace in re.findall("[{}]", row):
            if brace == "{":
                opened.append(number)
            elif not opened:
                extra.append(number)
            elif _indent(rows, start := opened.pop()) != _indent(rows, number):
                crooked.append((start, number))
    if len(opened) > len(extra):
        starts = [start for start, end in crooked if _indent(rows, start) > _indent(rows, end)]
        return [*starts, opened[-1]][0], "This { is never closed: a } is missing."
    ends = [end for start, end in crooked if _indent(rows, start) < _indent(rows, end)]
    return [*ends, extra[0]][0], "This } closes nothing: it is one too many, or a { is missing."


def _indent(rows: list[str], number: int) -> int:
    """That of the line on which the statement begins, if its parentheses run over several."""
    first = number - 1
    while first and (text := "".join(rows[first:number])).count(")") > text.count("("):
        first -= 1
    return len(rows[first]) - len(rows[first].lstrip())
