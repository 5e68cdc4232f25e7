"""Appendix D: 4-bit weights."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import compare, require
from tinyvllm.device import HostArray

_AWQ = np.array([0, 2, 4, 6, 1, 3, 5, 7])


def check_awq_weight(awq_weight: Callable[..., float]) -> None:
    for outputs, inputs, size in [(16, 96, 32), (24, 128, 64)]:
        random = np.random.default_rng(size)
        qweight, qzeros = (
            random.integers(-(2**31), 2**31, (rows, outputs // 8), np.int32)
            for rows in (inputs, inputs // size)
        )
        scales = random.uniform(0.5, 2, (inputs // size, outputs)).astype(np.float16)
        n, k = np.indices((outputs, inputs))
        words, steps = (qweight[k, n // 8], qzeros[k // size, n // 8]), scales[k // size, n]
        right, plain, forward = np.argsort(_AWQ)[n % 8], n % 8, _AWQ[n % 8]
        nibbles = {
            "": (right, right),
            "The outputs are shuffled within a word.": (plain, plain),
            "That is the shuffle, and you need its inverse.": (forward, forward),
            "The zero points are shuffled too.": (right, plain),
        }
        results = {
            advice: ((words[0] >> 4 * code & 15) - (words[1] >> 4 * zero & 15))
            * steps.astype(float)
            for advice, (code, zero) in nibbles.items()
        }
        found = [
            [awq_weight(qweight, qzeros, scales, row, column) for column in range(inputs)]
            for row in range(outputs)
        ]
        case = f"every [n, k] of {outputs} outputs and {inputs} inputs, in groups of {size}"
        compare(found, results.pop(""), case, relative=1e-3, mistakes=results)


def _round_trip(group: HostArray, low: float, high: float, wraps: bool = False) -> HostArray:
    scale = (high - low) / 15
    zero = np.clip(round(-low / scale), 0, 15)
    levels = (np.rint(group / scale) + zero).clip(0, 15) - zero
    return np.asarray((levels % 256 if wraps else levels) * scale)


def check_round_trip(round_trip: Callable[[HostArray], HostArray]) -> None:
    random = np.random.default_rng(1)
    spans = {"of both signs": (-1, 3), "that are all positive": (2, 5), "all negative": (-9, -4)}
    for name, span in spans.items():
        group = random.uniform(*span, 32).astype(np.float32)
        low, high = float(group.min()), float(group.max())
        whole = min(low, 0), max(high, 0)
        mistakes = {
            "Unsigned codes have wrapped round.": _round_trip(group, *whole, wraps=True),
            "The span leaves out zero, so the largest are cut off.": _round_trip(group, low, high),
        }
        wanted, case = _round_trip(group, *whole), f"32 weights {name}"
        compare(round_trip(group.copy()), wanted, case, relative=1e-5, mistakes=mistakes)


def check_signed(quantize_signed: Callable[[HostArray], tuple[HostArray, HostArray]]) -> None:
    groups = np.random.default_rng(2).uniform(-1, 1, (7, 32)).astype(np.float32)
    groups[:2, :2] = [[3, -2.99], [-5, 4.9]]
    result = quantize_signed(groups.copy())
    require(isinstance(result, tuple) and len(result) == 2, "Return the codes and the scales.")
    extremes = np.array([max(row, key=abs) for row in groups])
    mistakes = {
        "A scale must be negative where the extreme weight is positive.": abs(extremes) / 8,
        "The extreme weight belongs at level -8, and these put it at 8.": extremes / 8,
    }
    compare(np.ravel(result[1]), extremes / -8, "the scales", relative=1e-6, mistakes=mistakes)
    levels = np.rint(groups / (extremes[:, None] / -8))
    mistakes = {
        "Level 8 does not exist: a nibble cannot hold 16.": levels + 8,
        "A code is its level plus 8.": levels.clip(-8, 7),
    }
    compare(result[0], (levels + 8).clip(0, 15), "the codes", relative=0, mistakes=mistakes)
    with np.errstate(all="ignore"):
        codes, scales = quantize_signed(np.zeros((2, 8), np.float32))
    back = (np.asarray(codes, float) - 8) * np.reshape(scales, (2, 1))
    is_sound = np.isin(codes, range(16)).all() and not back.any()
    require(is_sound, "A row of zeros must have codes from 0 to 15, and come back as zeros.")


EXERCISES = {
    "rebuild": Exercise("One weight of an AWQ matrix", check_awq_weight),
    "debug": Exercise("Mend the round trip", check_round_trip),
    "transfer": Exercise("Use all sixteen levels", check_signed),
}
