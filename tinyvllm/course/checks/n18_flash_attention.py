"""Notebook 18: online softmax and FlashAttention."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course.comparing import compare, poisoned, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, Kernel, to_device, to_host, traced


def _triple(scores: HostArray, values: HostArray) -> tuple[Any, Any, Any]:
    largest = scores.max(initial=-np.inf)
    weights = np.exp(scores - largest)
    return largest, weights.sum(), weights @ values


def _half_corrected(scores: HostArray, values: HostArray, tile: int) -> dict[str, Any]:
    """What comes out when one or both of the sums keep the maximum of their own time."""
    so_far = [scores[: (key // tile + 1) * tile].max() for key in range(len(scores))]
    stale, (_, total, weighted) = np.exp(scores - so_far), _triple(scores, values)
    return {
        "Neither sum is shrunk when the maximum rises.": stale @ values / stale.sum(),
        "The total is shrunk when the maximum rises, but the values' sum is not.": stale
        @ values
        / total,
        "The values' sum is shrunk when the maximum rises, but the total is not.": weighted
        / stale.sum(),
    }


def check_online(weighted_average: Kernel) -> None:
    for keys, shift in [(20, 0), (1, 0), (20, 300), (20, -1e4)]:
        scores, values = (
            np.random.default_rng(keys).standard_normal((2, 8, keys)).astype(np.float32)
        )
        scores, out = 3 * scores + np.float32(shift), poisoned(8, np.float32)
        with traced() as trace:
            weighted_average[1, 8](out, to_device(scores), to_device(values), keys)
        require(
            not shift or np.isfinite(to_host(out)).all(),
            f"With scores near {shift}, the result is not finite. Subtract the largest so far, "
            "and start it at -INFINITY.",
        )
        rows = list(zip(scores.astype(np.float64), values, strict=True))
        faulty = [_half_corrected(*row, tile=1) for row in rows]
        mistakes = {advice: [each[advice] for each in faulty] for advice in faulty[0]}
        wanted = [weighted / total for _, total, weighted in (_triple(*row) for row in rows)]
        compare(out, wanted, f"{keys} keys", relative=1e-4, mistakes=mistakes)
        require(
            len(trace.accesses("scores")) == scores.size,
            "The numbers are right, but a score is read more than once. Keep it in a variable, "
            "and use a single loop.",
        )
    cliffs, out = [[0, -200, 0], [0, 200, 0]], poisoned(2, np.float32)
    weighted_average[1, 2](out, *(to_device(x, np.float32) for x in (cliffs, [[1, 2, 3]] * 2)), 3)
    require(
        np.allclose(to_host(out), 2),
        f"Scores of {cliffs} overflow. Weigh against the largest score so far, and no other.",
    )


def check_tiles(tiled_average: Callable[[HostArray, HostArray, int], Any]) -> None:
    values = np.random.default_rng(0).standard_normal((10, 3))
    steps = np.arange(10.0)
    for name, scores in {"rising": steps, "plunging": -300 * steps, "low": steps - 1e4}.items():
        with np.errstate(all="ignore"):
            found = tiled_average(scores, values, 4)
        require(
            np.isfinite(found).all(),
            f"With {name} scores, the result is not finite. The reference must never fall, "
            "and starts at minus infinity.",
        )
        _, total, weighted = _triple(scores, values)
        mistakes = _half_corrected(scores, values, 4)
        compare(found, weighted / total, f"{name} scores", relative=1e-6, mistakes=mistakes)


def check_merge(merge: Callable[[Any, Any], Any]) -> None:
    random = np.random.default_rng(0)
    for left, right, lift in [(4, 3, 2), (3, 4, -2), (2, 2, 2000), (0, 3, 0), (3, 0, 0), (0, 0, 0)]:
        scores, values = random.standard_normal((2, left + right))
        scores[left:] += lift
        a, b = _triple(scores[:left], values[:left]), _triple(scores[left:], values[left:])
        with np.errstate(all="ignore"):
            found = merge(a, b)
        case = f"{left} keys and {right} keys"
        advice = "Bring both to the larger maximum." if left else "-inf less -inf is NaN."
        require(np.isfinite(found[1:]).all(), f"With {case}, the result is not finite. {advice}")
        added = max(a[0], b[0]), a[1] + b[1], a[2] + b[2]
        mistakes = {"The two were weighed against different maxima. Shrink before adding.": added}
        compare(found, _triple(scores, values), case, relative=1e-6, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild online softmax", check_online),
    "debug": Exercise("Mend the tiles", check_tiles),
    "transfer": Exercise("Merge two halves", check_merge),
}
