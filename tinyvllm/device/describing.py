"""Asks the compiler what kernels take and variables hold, and reads its answers.

include/describe.cuh is the other half.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tinyvllm.device.declarations import Declaration
from tinyvllm.device.source import PAST_THE_END, Source

MOST_FIELDS = 24
NUMBER, VECTOR, POINTER, ARRAY, STRUCT = range(5)
_LETTERS = {1: "b", 2: "i", 3: "i", 4: "u", 5: "f", 6: "f"}
_SMALL = {7: ml_dtypes.bfloat16, 8: ml_dtypes.float8_e4m3fn, 9: ml_dtypes.float8_e5m2}
_CHAR = 2

Edit = tuple[int, int, str]  # The start and end of a stretch of the source, and its replacement.


class CType(NamedTuple):
    form: int
    size: int
    alignment: int
    dtype: np.dtype[Any] | None = None  # Of a number, or of all the numbers in a VECTOR.
    parts: tuple["CType", ...] | None = None  # A struct's fields, or what is pointed at.
    length: int = 1  # Of an array.
    is_const: bool = False  # Whether a pointer's target is, or a variable.


class Entry(NamedTuple):
    """A kernel or variable that Python wants, by a C++ expression."""

    name: str
    declaration: Declaration | None


def entries(source: Source, kernels: Iterable[str], with_shared: bool = False) -> list[Entry]:
    """These kernels, and every variable. A name may have a declaration in each branch of an #if."""
    found = []
    for name in kernels:
        declared = [x for x in source.declarations if x.name == name.partition("<")[0].strip()]
        found += [Entry(name, each) for each in declared] or [Entry(name, None)]
    kinds = ("device", "constant", "shared" if with_shared else "")
    return found + [Entry(x.name, x) for x in source.declarations if x.kind in kinds]


def questions(source: Source, wanted: Sequence[Entry], edits: Iterable[Edit] = ()) -> str:
    """The source, ending in a TINYVLLM_ADDRESS_i and a type tinyvllm_facts_i for each entry."""
    text, changes = source.text, list(edits)
    tail = [f'#line 1 "{PAST_THE_END}"', *(_splits() if _may_take_structs(wanted) else [])]
    for index, (name, declaration) in enumerate(wanted):
        is_sure = declaration is None or not declaration.is_conditional
        if declaration and not is_sure:
            line = source.line_at(declaration.offset)
            mark = f"\n#define TINYVLLM_HAS_{index}\n#line {line}\n"
            changes.append((declaration.offset, declaration.offset, mark))
        is_kernel = declaration is None or declaration.kind == "kernel"
        address, label = f"TINYVLLM_ADDRESS_{index}", re.sub(r"[^\w<>, ]", ".", name)
        tail += [
            f"#if {1 if is_sure else f'defined(TINYVLLM_HAS_{index})'}",
            f"#define {address} {f'tinyvllm::kernel(&{name})' if is_kernel else f'&{name}'}",
            f"#else\n#define {address} &tinyvllm::absent\n#endif",
            f'#line 1 "{PAST_THE_END} for {label}"',
            f"using tinyvllm_facts_{index} = decltype(tinyvllm::describe({address}));",
        ]
    for start, end, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    return "\n".join([text, *tail, ""])


def read_facts(numbers: Iterable[int]) -> CType | None:
    """A kernel's parameters, as the parts of a struct; or a variable; or None if it is absent."""
    facts = iter(numbers)
    if (what := next(facts)) == 1:
        return CType(STRUCT, 0, 1, parts=_read_list(facts))
    if what == 2:
        is_const = bool(next(facts))
        return _read(facts)._replace(is_const=is_const)
    return None


def _read(facts: Iterator[int]) -> CType:
    form = next(facts)
    if form == NUMBER:
        kind, size = next(facts), next(facts)
        return CType(form, size, size, _dtype(kind, size))
    if form == POINTER:
        return CType(form, 8, 8, is_const=bool(next(facts)), parts=(_read(facts),))
    if form == ARRAY:
        count, element = next(facts), _read(facts)
        return CType(form, count * element.size, element.alignment, parts=(element,), length=count)
    size, alignment = next(facts), next(facts)
    if form == STRUCT:
        return CType(form, size, alignment, parts=_read_list(facts))
    kind, lane = next(facts), next(facts)
    return CType(form, size, alignment, None if kind in (0, _CHAR) else _dtype(kind, lane))


def _read_list(facts: Iterator[int]) -> tuple[CType, ...] | None:
    count = next(facts)
    return tuple(_read(facts) for _ in range(count)) if count >= 0 else None


def _dtype(kind: int, size: int) -> np.dtype[Any] | None:
    if size > 8:
        return None
    return np.dtype(_SMALL[kind] if kind in _SMALL else f"{_LETTERS[kind]}{size}")


def _may_take_structs(wanted: Sequence[Entry]) -> bool:
    """Most kernels plainly do not, and need not wait for `_splits` to be parsed."""
    plain = re.compile(r".*[*\[].*|(const )?(int|unsigned|float|double|bool|size_t|u?int\d+_t) \w+")
    return any(x is None or not all(map(plain.fullmatch, x.parameters)) for _, x in wanted)


def _splits() -> Iterator[str]:
    """A struct has N fields if it can be made of N pairs of braces, and of no more."""
    yield "namespace tinyvllm {"
    for count in range(1, MOST_FIELDS + 2):
        names = [f"tinyvllm_{index}" for index in range(count)]
        fields = ", ".join(f"Type<decltype({name})>()" for name in names)
        body = f"auto& [{', '.join(names)}] = tinyvllm_whole; return list({fields});"
        yield (
            f"template <class Whole_, class = decltype(Whole_{{{'{}, ' * count}}})> "
            f"auto split(Whole_& tinyvllm_whole, Rank<{count}>) "
            f"{{ {body if count <= MOST_FIELDS else 'return Facts<-1>();'} }}"
        )
    yield "}"
