"""Spells a template kernel's arguments in C++, and works out those that a launch implies."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyvllm.device.declarations import Declaration, declared_name

_SPELLINGS = {
    "bool": "bool",
    "float16": "__half",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "__nv_fp8_e4m3",
    "float8_e5m2": "__nv_fp8_e5m2",
}


def spell(argument: Any) -> str:
    """A number, a dtype, or C++ in a string."""
    if isinstance(argument, (bool, np.bool_)):
        return str(argument).lower()
    if isinstance(argument, (str, int, np.integer)):
        if not re.fullmatch(r"[\w\s:<>,*&+-]+", text := str(argument)):
            raise ValueError(f"{argument!r} is not a type or a constant")
        return text
    if argument is int or argument is float:
        return str(argument.__name__)
    dtype = np.dtype(argument)
    if dtype.kind not in "iu" and dtype.name not in _SPELLINGS:
        raise TypeError(f"CUDA has no type for {dtype}")
    return _SPELLINGS.get(dtype.name, f"{dtype.name}_t")


def deduce(kernel: Declaration, given: Sequence[str], values: Sequence[Any]) -> list[str]:
    """`given`, and then each type that some `T*` or `T` among the parameters shows."""
    found = list(given)
    for parameter in (kernel.template or ())[len(given) :]:
        name = declared_name(parameter)
        shown = [
            (getattr(value, "dtype", type(value)), "*" in text or "[" in text)
            for text, value in zip(kernel.parameters, values, strict=False)
            if re.match(rf"((const|volatile) )*{name}\b(?!\s*::)", text)
            if hasattr(value, "dtype") or isinstance(value, (int, float))
        ]
        if shown:
            found.append(spell(max(shown, key=lambda each: each[1])[0]))
        elif "=" in parameter or "..." in parameter:
            break
        else:
            raise TypeError(
                f"{kernel.name} is a template, and its arguments do not show `{parameter}`. "
                f"Give it, as in {kernel.name}.of(...)[blocks, threads](...)."
            )
    return found
