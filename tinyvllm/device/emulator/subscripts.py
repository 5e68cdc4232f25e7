"""Adds the bounds check that compilers leave out: for the element just past a local array.

C++ lets a program take that element's address, so -fsanitize=bounds lets it through wherever only
an address is needed. That includes assigning a float4, converting a bf16 and passing a reference.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tinyvllm.device.describing import Edit

# Shared arrays have bounds of their own, and an assertion is quoted as it was written.
_LEFT_ALONE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*|\b(__shared__|assert)\b[^;]*", re.MULTILINE)
_SIZES = r"(?:\[[^\[\];]*\]\s*)+"
_DECLARATION = re.compile(rf"(\b\w+|>)\s+((?:\w+\s*,\s*)*\w+\s*{_SIZES}(?:,\s*\w+\s*{_SIZES})*)")
_SCALAR = re.compile(r"float|double|bool|char|short|int|long|unsigned|size_t|u?int\d+_t")
_NAME = re.compile(r"(\.|->|::)?\s*\b([A-Za-z_]\w*)\s*$")
# After a type this is a declaration, and after & the address is all that is wanted.
_NOT_A_USE = re.compile(r"(\b(?!(return|else|do)\b)\w+\s+|(?<!&)&[\s(]*)$")
_GOES_ON = re.compile(r"\s*(\[|\.\s*\w+\b(?!\s*\())")  # The compiler does check a[i][j] and a[i].x.
_CALLED = re.compile(r"(\b(?!(return|else|do)\b)\w+|\S>|\])\s*$")
_NEARBY = 200  # Characters to look back for one token.


class _Array(NamedTuple):
    name: str
    holds_scalars: bool
    scope: range


def checks(code: str) -> Iterator[Edit]:
    """Turns `a[i]` into `a[emu::within<decltype(a)>(i)]`. `code` has no comments or strings."""
    code = _LEFT_ALONE.sub(lambda found: re.sub(r"[^{}]", "#", found[0]), code)
    pairs = _brackets(code)
    arrays = list(_arrays(code, pairs))
    yield from _choices(code, pairs)
    for end, start in pairs.items():
        if code[end] != "]" or _GOES_ON.match(code, end + 1):
            continue
        if not (subject := _subject(code, pairs, start)):
            continue
        first, name, is_member = subject
        before, index = code[max(0, first - _NEARBY) : first], code[start + 1 : end].strip()
        meant = [x for x in arrays if x.name == name and (is_member or first in x.scope)]
        if not meant or not index or _NOT_A_USE.search(before) or "#" in code[first:end]:
            continue
        is_argument = before.rstrip()[-1:] in "(," and code[end + 1 :].lstrip()[:1] in ",)"
        if is_argument or not all(x.holds_scalars for x in meant):
            kind = " ".join(code[first:start].split())
            yield start + 1, start + 1, f"(emu::within<decltype({kind})>(("
            # A number stays one, so that the compiler can tell whether that element has a value.
            yield end, end, f")), {index})" if index.isdigit() else ")))"


def _choices(code: str, pairs: dict[int, int]) -> Iterator[Edit]:
    """In `(c ? a : b)[i + j]`, g++'s own check works the index out in only one of the branches."""
    for found in re.finditer(r"\)(?=\s*\[)", code):
        start = pairs.get(end := found.start(), end)
        if "?" in code[start:end] and not _CALLED.search(code, max(0, start - _NEARBY), start):
            yield start + 1, start + 1, "emu::as_it_is(("
            yield end, end, "))"


def _brackets(code: str) -> dict[int, int]:
    """Where each closing bracket was opened."""
    pairs, opened = {}, []
    for bracket in re.finditer(r"[][(){}]", code):
        if bracket[0] in "[({":
            opened.append(bracket.start())
        elif opened:
            pairs[bracket.start()] = opened.pop()
    return pairs


def _arrays(code: str, pairs: dict[int, int]) -> Iterator[_Array]:
    """Those that are declared in a block or a struct."""
    for found in _DECLARATION.finditer(code):
        end = min((x for x in pairs if pairs[x] < found.start() < x), default=None)
        if end is not None and code[end] == "}":
            for name in re.findall(r"(\w+)\s*\[", found[2]):
                yield _Array(name, bool(_SCALAR.fullmatch(found[1])), range(found.end(), end))


def _subject(code: str, pairs: dict[int, int], start: int) -> tuple[int, str, bool] | None:
    """For the last [ of `p->rows[i].at[j]`: where that begins, `at`, and that it is a member."""
    names: list[str] = []
    while True:
        while code[start - 1] == "]" and start - 1 in pairs:
            start = pairs[start - 1]
        found = _NAME.search(code, max(0, start - _NEARBY), start)
        if not found or found[1] == "::":
            return None
        names.append(found[2])
        if not found[1]:
            return found.start(2), names[0], len(names) > 1
        start = found.start()
