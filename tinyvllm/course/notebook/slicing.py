"""Chooses the statements of a notebook that some names depend on."""

import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tinyvllm.course.notebook.steps import EVERYTHING, Step, steps_of


class Chosen(NamedTuple):
    step: Step
    is_needed: bool  # If not, it may be only a trial call, and its error says nothing.


def plan(wanted: Iterable[str], above: Sequence[str], below: Sequence[str] = ()) -> list[Chosen]:
    """A name comes from the last cell `above` that makes it, or else from the first `below`."""
    steps = [step for source in above for step in steps_of(source)]
    end = len(steps)
    steps += [step for source in below for step in steps_of(source)]
    chosen: dict[int, bool] = {}
    seen, waiting = set(), [(name, end, True) for name in wanted]
    while waiting:
        if (need := waiting.pop()) in seen:
            continue
        seen.add(need)
        for index, is_sure in _sources(steps, need[0], need[1], end):
            step, is_needed = steps[index], need[2] and is_sure
            chosen[index] = chosen.get(index, False) or is_needed
            waiting += [(name, index, is_needed) for name in step.needs - step.later]
            # A function looks its names up when it is called, which may be at once or at the end.
            waiting += [(name, at, is_needed) for name in step.later for at in (index, end)]

    def is_late(index: int) -> bool:  # It only fills a gap, and must not replace what is above.
        return index >= end and steps[index].kind in ("import", "cuda", "module")

    return [Chosen(steps[x], chosen[x]) for x in sorted(chosen, key=lambda x: (not is_late(x), x))]


def _sources(steps: list[Step], name: str, at: int, end: int) -> Iterator[tuple[int, bool]]:
    """The steps that give a name the value that it has at `at`, and whether each surely does."""
    usable = [index for index, step in enumerate(steps) if not step.has_check]
    makers = [index for index in usable if name in steps[index].makes]
    earlier = [index for index in makers if index < at]
    if "/" in name:  # A file is all of its parts.
        yield from ((index, True) for index in earlier)
        return
    first = max((index for index in earlier if not steps[index].has_branches), default=-1)
    yield from ((index, True) for index in earlier if index >= first)
    if first >= 0 and steps[first].kind == "module":  # A launcher shares its kernel's name.
        yield from [(index, True) for index in earlier if steps[index].kind == "cuda"][-1:]
    if first >= 0 and steps[first].kind == "import":  # As in `import a.b`, and then `import a.c`.
        yield from ((index, True) for index in earlier if name in steps[index].changes)
    if not earlier and hasattr(builtins, name):
        return
    if not earlier and at == end:
        yield from [(index, True) for index in makers if index >= end][:1]
    for index in usable:
        if first < index < at and _may_change(steps, index, name, first):
            yield index, False


def _may_change(steps: list[Step], index: int, name: str, maker: int) -> bool:
    step = steps[index]
    if EVERYTHING in step.makes:
        return True
    if maker >= 0 and steps[maker].kind == "import":  # np.add(...) does not change NumPy.
        return name in step.changes and isinstance(step.node, ast.Assign) and not step.makes
    if name in step.changes:
        return True
    # Beside the statement that makes a value, any use may be part of making it: shuffle(x), say.
    is_beside = maker >= 0 and steps[maker].source == step.source
    if is_beside and steps[maker].is_data and step.is_call and name in step.needs:
        return True
    called, functions = set(step.needs - step.later), [x for x in steps[:index] if x.later]
    while found := [each for each in functions if each.makes & called]:
        if any(name in each.changes_later for each in found):
            return True
        functions = [each for each in functions if each not in found]
        called = called.union(*(each.later for each in found))
    return False
