"""Says which of the course's notebooks a file is. Names get changed, so its text comes first."""

import functools
import re
from collections import Counter
from pathlib import PurePosixPath

from tinyvllm.course.layout import Notebook, notebooks_in, read_notebook
from tinyvllm.course.notebook.cells import digest
from tinyvllm.course.saved.ledger import versions_of
from tinyvllm.course.teaching.assignment import notebook_names

_SET_UP = re.compile(r"""^\w+ = (?:Exercises|Build)\(["'](\w{1,30})["']""", re.MULTILINE)


def key_by_content(notebook: Notebook) -> str | None:
    texts = _digests(notebook)
    votes = Counter({key: len(texts & known) for key, known in _released().items()})
    ((key, count), (_, runner_up)) = votes.most_common(2)
    if count >= 3 and count > runner_up:
        return key
    return min(keys_set_up(notebook) & votes.keys(), default=None)


def keys_set_up(notebook: Notebook) -> set[str]:
    return {found for cell in notebook["cells"] for found in _SET_UP.findall(cell["source"])}


def key_by_name(path: str) -> str | None:
    """Browsers and course platforms add to both ends of a name."""
    name = re.sub(r"[\s-]", "_", PurePosixPath(path).name.lower())
    stems = {key: each.removesuffix(".ipynb") for key, each in notebook_names().items()}
    found = [key for key, stem in stems.items() if stem.lower() in name]
    return max(found, key=lambda key: len(stems[key]), default=None)


def is_lesson(notebook: Notebook) -> bool:
    """A lesson has the very name of its exercises."""
    return len(_digests(notebook) & _lessons()) >= 5


def written_in(notebook: Notebook, key: str) -> tuple[str, ...]:
    """The digests of the code cells that no release has had."""
    code = (x["source"] for x in notebook["cells"] if x["cell_type"] == "code")
    texts = (digest(source) for source in code if source.strip())
    return tuple(text for text in texts if text not in _released()[key])


def _digests(notebook: Notebook) -> set[str]:
    return {digest(cell["source"]) for cell in notebook["cells"]}


@functools.cache
def _released() -> dict[str, set[str]]:
    return {key: {each.digest for each in versions_of(key)} for key in notebook_names()}


@functools.cache
def _lessons() -> set[str]:
    return {text for file in notebooks_in("notebooks") for text in _digests(read_notebook(file))}
