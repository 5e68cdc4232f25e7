"""Finds the cell that answers an exercise. A name is not enough: two may use the same."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tinyvllm.course.comparing import Mistake
from tinyvllm.course.notebook.rebuilding import rebuild
from tinyvllm.course.notebook.sheet import Cell, View
from tinyvllm.course.notebook.steps import checks_in, names_made, names_needed


class Answer(NamedTuple):
    build: Callable[[], Any]  # Makes it afresh.
    source: str = ""  # The text of its cell.
    remark: str = ""


def find_answer(
    view: View,
    key: str,
    expression: str,
    titles: Mapping[str, str],
    is_untouched: Callable[[str], bool],
    leftovers: Mapping[str, Any],
) -> Answer:
    """The answer that `expression` names for the exercise `key`. `titles` are every exercise's."""
    cells, sections = view.cells, {name: _section(view, name, titles) for name in titles}
    own = sections.pop(key)
    wanted = names_needed(expression)
    # A name that another exercise is checked by means, in that one's cells, that one's answer.
    taken = {
        index
        for cell in cells
        for other, theirs in checks_in(cell.source)
        for index in sections.get(other, ())
        if index not in own and names_made(cells[index].source) & names_needed(theirs) & wanted
    }
    usable = [index for index, cell in enumerate(cells) if cell.is_code and index not in taken]
    makers = [index for index in usable if names_made(cells[index].source) & wanted]
    remark, chosen = "", None
    if expression.isidentifier() and makers:
        near = [index for index in makers if index in own]
        near = near or [index for index in makers if index <= view.running] or makers
        written = [index for index in near if not is_untouched(cells[index].source)]
        chosen = (written or near)[-1]
        if len(written) > 1:
            remark = f"{len(written)} of your cells define {expression}. This is about the lowest."
        elif chosen != near[-1]:
            remark = f"This is about your own {expression}, not the untouched cell below it."
        usable = [index for index in usable if index <= chosen or index not in makers]
    end = max(own.stop, (chosen or 0) + 1)
    above = [cells[index].source for index in usable if index < end]
    below = [cells[index].source for index in usable if index >= end]

    def build() -> Any:
        names = rebuild(wanted, above, below, leftovers)
        if expression.isidentifier() and expression not in names:
            raise Mistake(f"No cell of this exercise defines {expression} now. Was it renamed?")
        return eval(expression, names)

    return Answer(build, "" if chosen is None else cells[chosen].source, remark)


def _section(view: View, key: str, titles: Mapping[str, str]) -> range:
    """From the exercise's heading to its check. With no heading, from the check before."""
    cells = view.cells
    headings = {index: name for index, cell in enumerate(cells) if (name := _heads(cell, titles))}
    checked = {index: dict(checks_in(cell.source)) for index, cell in enumerate(cells)}
    checks = [index for index in checked if cells[index].is_code and key in checked[index]]
    if starts := [index for index, name in headings.items() if name == key]:
        stop = min((index for index in headings if index > starts[-1]), default=len(cells))
        inside = [index for index in checks if starts[0] < index < stop]
        last = view.running if view.running in inside else max(inside, default=stop - 1)
        return range(starts[0], last + 1)
    last = min(checks, default=view.running)
    before = [index for index in range(last) if cells[index].is_code and checked[index]]
    return range(max(before, default=-1) + 1, last + 1) if checks else range(last + 1, last + 1)


def _heads(cell: Cell, titles: Mapping[str, str]) -> str | None:
    found = [] if cell.is_code else re.findall(r"^## (?:\d+\. )?(.*?)\s*$", cell.source, re.M)
    return next((key for key, title in titles.items() if title in found), None)
