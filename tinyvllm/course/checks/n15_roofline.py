"""Notebook 15: buffer reuse and the roofline."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course.comparing import compare, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import Array, empty, upload


def check_least_time(least_time: Callable[[float, int, float, float], float]) -> None:
    weights, bandwidth, peak = 1e9, 2e12, 4e14
    for tokens in (1000, 1, 100):
        reading, multiplying = 2 * weights / bandwidth, 2 * weights * tokens / peak
        mistakes = {
            "Reading and multiplying happen at the same time.": reading + multiplying,
            "The weights are read once for the whole pass.": reading * tokens,
            "A weight is two bytes, and two operations a token.": max(reading, multiplying) / 2,
            "Whichever takes longer decides.": min(reading, multiplying),
        }
        found, wanted = least_time(weights, tokens, bandwidth, peak), max(reading, multiplying)
        compare(found, wanted, f"{tokens} tokens", relative=1e-6, absolute=0, mistakes=mistakes)


def check_record(record: Callable[[Callable[[], Array], int], Any]) -> None:
    results = np.arange(12, dtype=np.float32).reshape(3, 4)
    buffer, remaining = empty(4, np.float32), list(results)

    def step() -> Array:
        require(remaining, "step() was called more than `count` times.")
        upload(buffer, remaining.pop(0))
        return buffer

    found = record(step, 3)
    require(all(type(each) is np.ndarray for each in found), "Copy each result with to_host.")
    mistakes = {"Each is the last pass's: they were all one buffer.": results[[2, 2, 2]]}
    compare(found, results, "3 passes", mistakes=mistakes)


def check_peak(peak_bytes: Callable[[list[tuple[int, int, int]]], int]) -> None:
    cases = [
        ([(0, 1, 5), (2, 3, 7)], 7, "These two are never alive together."),
        ([(0, 1, 5), (1, 2, 7)], 12, "A launch needs its input and its output at once."),
        ([(0, 9, 1), (1, 2, 4), (4, 5, 6), (5, 7, 2)], 9, "Add up what is alive at each launch."),
        ([(40, 40, 3)], 3, "An array can live for just one launch."),
    ]
    for arrays, wanted, advice in cases:
        found = peak_bytes(list(arrays))
        require(found == wanted, f"For {arrays} you gave {found}, not {wanted}. {advice}")


EXERCISES = {
    "rebuild": Exercise("Rebuild the roofline", check_least_time),
    "debug": Exercise("Mend the recorder", check_record),
    "transfer": Exercise("The least memory", check_peak),
}
