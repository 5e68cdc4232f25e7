"""Notebook 25: splitting the keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course import oracle
from tinyvllm.course.comparing import compare, poisoned, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, Kernel, to_device, to_host, traced
from tinyvllm.device.source import blank_comments


def check_merge(merged_average: Kernel) -> None:
    for count, shift in [(5, 0), (1, 0), (3, 500), (3, -500)]:
        largest, totals, sums = np.random.default_rng(count).uniform(1, 4, (3, count))
        parts = to_device(np.stack([largest + shift, totals, sums], axis=1), np.float32)
        out, arrived = poisoned(1, np.float32), to_device([0], np.int32)
        with traced() as trace:
            merged_average[count, 1](out, poisoned((count, 3), np.float32), arrived, parts)
        shrink = np.exp(largest - largest.max())
        mistakes = {
            "Each part was weighed against its own maximum.": [sums.sum() / totals.sum()],
            "The parts do not count equally.": [np.mean(sums / totals)],
            "A block merged before the others had stored their parts, or exp overflowed.": [np.nan],
        }
        case, advice = f"{count} parts near {shift}", "atomicAdd returns the count from before."
        wanted = [shrink @ sums / (shrink @ totals)]
        compare(out, wanted, case, relative=1e-3, mistakes=mistakes, unwritten=advice)
        require(to_host(arrived)[0] == 0, "Set the counter back to 0, for the next launch.")
        touched = trace.accesses()
        require(
            len(set(touched["block"][touched["array"] == "arrived"])) == count,
            "Every block must count itself. On a GPU, any of them may be the last to finish.",
        )
        require(len(trace.accesses("parts")) <= 3 * count, "Read the others' parts from scratch.")
    # The emulator runs one block at a time, so only the text can show these.
    code = blank_comments(next(iter(merged_average.module.source.files.values())))
    require("atomicAdd" in code, "Two blocks may count at the same instant. Use atomicAdd.")
    require(
        "__threadfence" in code.partition("atomicAdd")[0],
        "On a GPU, the count could be seen before the part. Put __threadfence() between them.",
    )


def check_top_p(draw_top_p: Callable[[HostArray, HostArray, float], int]) -> None:
    chances = np.array([0.5, 0.25, 0.125, 0.0625, 0.0625])
    cases = [
        ([1, 2, 0, 0, 0], 0.6, 1, "Only the tokens strictly likelier than the winner count."),
        ([2, 1, 3, 4, 0], 0.6, 0, "A second winner can be out too. Check each."),
        ([1, 2, 3, 0, 0], 0.75, 1, "Once top_p has been reached exactly, the rest are out."),
        ([0, 1, 2, 3, 4], 0.1, 0, "Go on until a winner is kept, however many rounds it takes."),
        ([0, 1, 2, 3, 4], 1.0, 4, "With top_p = 1, every token is kept."),
    ]
    for scores, top_p, wanted, advice in cases:
        found = draw_top_p(chances.copy(), np.array(scores, float), top_p)
        require(found == wanted, f"{chances}, {scores=}, {top_p=}: {found}, not {wanted}. {advice}")


def check_cascade(cascade: Callable[..., HostArray]) -> None:
    random, parts_done = np.random.default_rng(0), []

    def partial(queries: HostArray, keys: HostArray, values: HostArray) -> Any:
        parts_done.append(len(keys))
        scores = queries @ keys.T / np.sqrt(keys.shape[1])
        largest = scores.max(axis=1, keepdims=True)
        weights = np.exp(scores - largest)
        return largest, weights.sum(axis=1, keepdims=True), weights @ values

    for sharpness in (1, 3000):
        queries, prefix = sharpness * random.normal(size=(3, 4)), random.normal(size=(2, 9, 4))
        own = [random.normal(size=(2, length, 4)) for length in (1, 5, 2)]
        parts_done.clear()
        with np.errstate(all="ignore"):
            found = cascade(queries, tuple(prefix), [tuple(each) for each in own], partial)
        require(np.isfinite(found).all(), "Large scores overflow. Shrink to the larger maximum.")
        calls, rows = list(parts_done), []
        for query, pair in zip(queries, own, strict=True):
            keys, values = np.hstack([prefix, pair])[:, :, None]
            right = oracle.attention(query[None, None], keys, values)[0]
            (m1, t1, s1), (m2, t2, s2) = (partial(query[None], *each) for each in (prefix, pair))
            total = sum(t * np.exp(m - np.maximum(m1, m2)) for m, t in [(m1, t1), (m2, t2)])
            rows.append([right, (s1 + s2) / (t1 + t2), (s1 / t1 + s2 / t2) / 2, (s1 + s2) / total])
        wanted, unshrunk, averaged, half_shrunk = np.array(rows)[:, :, 0].swapaxes(0, 1)
        mistakes = {
            "The two parts were weighed against different maxima.": unshrunk,
            "The two parts do not count equally.": averaged,
            "The sums must be shrunk as well as the totals.": half_shrunk,
        }
        compare(found, wanted, "3 requests", relative=1e-6, mistakes=mistakes)
        require(calls.count(9) == 1, "The numbers are right. Now do the prefix once, by `partial`.")


EXERCISES = {
    "rebuild": Exercise("Rebuild the last block's merge", check_merge),
    "debug": Exercise("Mend top-p", check_top_p),
    "transfer": Exercise("A prefix that everyone shares", check_cascade),
}
