"""Makes variables afresh from the cells' text, so that nothing left by an earlier run is judged."""

import ast
import contextlib
import importlib
import io
import linecache
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinyvllm.course import live
from tinyvllm.course.cells import magic_of, parse_marker
from tinyvllm.course.feedback import CELL_LABEL
from tinyvllm.course.notebook.steps import EVERYTHING, Step, steps_of
from tinyvllm.course.workspace import Workspace


def rebuild(
    wanted: Iterable[str],
    above: Sequence[str],
    below: Sequence[str] = (),
    leftovers: Mapping[str, Any] | None = None,
    from_package: bool = False,
) -> dict[str, Any]:
    """Run, in a new namespace, just those statements of these cells that `wanted` depends on.

    A name comes from the last cell `above` that makes it, else from the first `below`, else from
    `leftovers`. With `from_package`, the names of a `%%module` cell are the package's.
    """
    steps = [step for source in above for step in steps_of(source)]
    end = len(steps)
    steps += [step for source in below for step in steps_of(source)]
    chosen, missing = _slice(steps, wanted, end)
    names = {name: value for name, value in (leftovers or {}).items() if name in missing}
    workspace = Workspace(names | {"__name__": "__main__"})
    with contextlib.redirect_stdout(io.StringIO()):
        # Those below first: they only fill gaps, and must not replace what those above make.
        for index in sorted(chosen, key=lambda index: (not _is_late(steps, index, end), index)):
            _run(steps[index], workspace, from_package)
    return workspace.names


def _is_late(steps: list[Step], index: int, end: int) -> bool:
    return index >= end and steps[index].kind in ("import", "cuda", "module")


def _slice(steps: list[Step], wanted: Iterable[str], end: int) -> tuple[set[int], set[str]]:
    """The steps that make these names as they stand at `end`, and the names that none makes."""
    chosen, missing, seen = set(), set(), set()
    waiting = [(name, end) for name in wanted]
    while waiting:
        if (need := waiting.pop()) in seen:
            continue
        seen.add(need)
        if not (found := _sources(steps, *need, end)):
            missing.add(need[0])
            found = [i for i in range(end) if EVERYTHING in steps[i].makes]
        for index in found:
            chosen.add(index)
            # A function looks its names up when it is called, but for decorators and defaults.
            places = {index, end} if steps[index].kind == "definition" else {index}
            own = steps[index].makes if steps[index].kind == "definition" else frozenset()
            waiting += [(name, at) for name in steps[index].needs - own for at in places]
    return chosen, missing


def _sources(steps: list[Step], name: str, at: int, end: int) -> list[int]:
    """The step that made this name, and those that may have changed its value since."""
    makers = [index for index, step in enumerate(steps) if name in step.makes]
    earlier = [index for index in makers if index < at]
    if not earlier:
        later = [index for index in makers if index >= end]
        return later[:1] if at == end else []
    last = earlier[-1]
    if "/" in name:  # A file is all of its parts.
        return earlier
    kernels = [index for index in earlier if steps[index].kind == "cuda"]
    is_data = steps[last].kind == "statement" and not _is_lambda(steps[last])
    return [
        *(kernels[-1:] if steps[last].kind == "module" else []),  # A launcher shares its name.
        last,
        *(
            index
            for index, step in enumerate(steps[:at])
            if index > last or step.kind == steps[last].kind == "import"
            if name in step.changes or (is_data and _may_change(step, name))
        ),
    ]


def _is_lambda(step: Step) -> bool:
    return isinstance(getattr(step.node, "value", None), ast.Lambda)


def _may_change(step: Step, name: str) -> bool:
    if step.kind != "statement" or name not in step.needs or isinstance(step.node, ast.Assert):
        return False
    assert step.node is not None
    return not any(x in ast.unparse(step.node).partition("\n")[0] for x in ("print(", ".check("))


def _run(step: Step, workspace: Workspace, from_package: bool) -> None:
    if step.error is not None:
        raise step.error.with_traceback(None)
    if step.node is not None:
        label = f"{CELL_LABEL}{hash(step.text):x}>"
        linecache.cache[label] = (len(step.text), None, step.text.splitlines(True), label)
        exec(
            compile(ast.Module([step.node], []), label, "exec", dont_inherit=True), workspace.names
        )
    elif step.kind == "module" and from_package:
        path = parse_marker("module", magic_of(step.text)[1]).path
        module = vars(importlib.import_module(live.module_name(str(path))))
        workspace.names.update({name: module[name] for name in step.makes & module.keys()})
        workspace.pair_launchers()
    else:
        workspace.run(step.text, CELL_LABEL)
