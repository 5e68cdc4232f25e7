"""The small kernels of kernels/, each with its launch and its inputs.

Each takes (T* out, const float* x, const int* n). It runs as one block of 64 threads, and must give
the GPU's very bits, unless the comment just above it has `launch: 4, 128` or `within: 2 ulps`.
"""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinyvllm.device import Module, Source, to_device, to_host

FOLDER = Path(__file__).parent
RESULTS = FOLDER / "results.npz"
FILES = sorted(file.name for file in (FOLDER / "kernels").glob("*.cu"))

_KERNEL = re.compile(r"^(?://(.*)\n)?(?:__launch.*)?__global__ void (\w+)\(([\w ]+)\* out", re.M)
_DTYPES = {"float": "f4", "double": "f8", "int": "i4", "unsigned": "u4", "long long": "i8"}
_EDGE_FLOATS = [
    *(0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 1e-39, 2.0**-126, 3.4028235e38, -3.4e38),
    *(0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 1, -1, 0.1, 3e9, -3e9, 2.0**31, 5e9, 1e19, 2e19, -1e19),
    *(65504, 65519, 65520, -65520, 70000, 2.0**-24, 2.0**-25, 3 * 2.0**-25, 6e-5, 1 + 2.0**-11),
    *(1 + 3 * 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-8, 3.39e38, 448, 464, 465, -480, 57344, 61440),
    *(2.0**-9, 2.0**-10, 3 * 2.0**-10, 2.0**-16, 2.0**-17, 1.0625, 1.1875, 1.125, 127.5, 255.5),
    *(-128.5, 32767.5, -32769, 2.0**23 + 1, 0.49999997, 1e-20, 100),
]
_EDGE_INTEGERS = [
    *(0, 1, -1, 2, -2, 2**31 - 1, -(2**31), 2**24 + 1, -(2**24) - 1, 2**24 + 3, 65519, 65520, 2049),
    *(
        2051,
        257,
        259,
        127,
        128,
        255,
        -128,
        -129,
        32767,
        32768,
        -32768,
        65535,
        0x7F80807F,
        0x7FFF8000,
    ),
]


class Case(NamedTuple):
    name: str
    dtype: str
    launch: tuple
    ulps: int
    tolerance: float


@cache
def cases(file):
    found = []
    for comment, name, kind in _KERNEL.findall((FOLDER / "kernels" / file).read_text()):
        said = dict(re.findall(r"(launch|within): ([^;]+)", comment))
        amount, _, unit = said.get("within", "0").partition(" ")
        launch = ast.literal_eval(said.get("launch", "1, 64"))
        limits = (int(amount), 0) if unit else (0, float(amount))
        found.append(Case(name, _DTYPES.get(kind, "u8"), launch, *limits))
    return found


def source_of(file):
    return Source.assemble({file: (FOLDER / "kernels" / file).read_text()})


def new_inputs():
    """Edge cases first, then ordinary values, then small ones whose sums are exact in any order."""
    dice = np.random.default_rng(0)
    x = [_EDGE_FLOATS, dice.uniform(-4, 4, 448), dice.integers(-32, 33, 512) / 4]
    n = [
        np.resize(_EDGE_INTEGERS, 64),
        dice.integers(-(2**31), 2**31, 448),
        dice.integers(0, 100, 512),
    ]
    return np.concatenate(x).astype(np.float32), np.concatenate(n).astype(np.int32)


def run(module: Module, case, x, n):
    out = to_device(np.zeros(2048, case.dtype))
    module.kernels[case.name][case.launch](out, to_device(x), to_device(n))
    return to_host(out)


def differing(found, wanted, case):
    """The indices at which they disagree. Any NaN is as good as another."""
    is_same = found.view(f"u{found.itemsize}") == wanted.view(f"u{found.itemsize}")
    if found.dtype.kind == "f":
        is_same |= np.isnan(found) & np.isnan(wanted)
    with np.errstate(all="ignore"):
        if case.ulps or case.tolerance:
            size = np.abs(wanted)
            allowed = case.ulps * np.spacing(size) + case.tolerance * np.maximum(size, 1)
            is_same |= np.abs(found - wanted) <= np.where(np.isfinite(allowed), allowed, 0)
    return np.flatnonzero(~is_same)
