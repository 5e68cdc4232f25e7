"""Notebook 14: sampling."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.comparing import compare, poisoned, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import HostArray, Kernel, to_device


def check_draw(draw: Kernel) -> None:
    random = np.random.default_rng(0)
    for vocab, temperature, shift in [(50, 1, 0), (333, 0.5, 0), (70, 1, -50), (70, 0, 0)]:
        logits = (2 * random.standard_normal((20, vocab)) + shift).astype(np.float32)
        times = random.exponential(size=logits.shape).astype(np.float32)
        out, noise = poisoned(20, np.int32), -np.log(times)
        draw[20, 64](out, to_device(logits), to_device(times), temperature, vocab)
        mistakes = {
            "That is plain argmax: the noise has not been added.": logits.argmax(axis=1),
            "The noise is minus the logarithm of E.": (logits - temperature * noise).argmax(axis=1),
            "The temperature has no effect. It scales the noise.": (logits + noise).argmax(axis=1),
            "Scores can all be negative. What does the search start from?": np.zeros(20),
        }
        first_noise = (logits + temperature * noise[0]).argmax(axis=1)
        mistakes["Every row has used the first row's exponentials."] = first_noise
        if temperature == 0:
            mistakes = {"Do not divide by 0: scale the noise instead.": (logits > 0).argmax(axis=1)}
        wanted = (logits + temperature * noise).argmax(axis=1)
        compare(out, wanted, f"temperature {temperature}", relative=0, mistakes=mistakes)


def check_survivors(survivors: Callable[[HostArray, int, float], int]) -> None:
    crossing = "The token that takes the total past top_p is kept."
    cases = [
        ([0.95, 0.05], 2, 0.9, 1, crossing),
        ([0.5, 0.3, 0.15, 0.05], 4, 0.7, 2, crossing),
        ([0.4, 0.2, 0.2, 0.2], 2, 0.6, 1, "Scale the chances to add up to 1 again after top-k."),
        ([0.5, 0.25, 0.25], 3, 0.75, 2, "Once top_p has been reached exactly, stop."),
        ([0.4, 0.3, 0.2, 0.1], 3, 1.0, 3, "With top_p = 1, all that top-k left survives."),
    ]
    for chances, top_k, top_p, wanted, advice in cases:
        found = survivors(np.array(chances), top_k, top_p)
        require(found == wanted, f"{chances}, {top_k=}, {top_p=}: {found}, not {wanted}. {advice}")


def check_min_p(min_p_line: Kernel) -> None:
    for vocab, temperature, min_p, shift in [(50, 1, 0.1, 0), (999, 0.5, 0.05, 0), (70, 2, 1, -99)]:
        logits = np.random.default_rng(vocab).standard_normal((3, vocab)).astype(np.float32) + shift
        out, largest = poisoned(3, np.float32), logits.max(axis=1)
        min_p_line[3, 64](out, to_device(logits), temperature, min_p, vocab)
        mistakes = {
            "The temperature widens or narrows the distance.": largest + np.log(min_p),
            "min_p is a ratio of chances, and so a difference of logits.": largest * min_p,
            "Logits can all be negative. What does the maximum start from?": np.zeros(3),
        }
        for advice, seen in {
            "Each thread knows only its own maximum. Use block_max.": logits[:, ::64],
            "That is the first warp's maximum. Use block_max.": logits[
                :, np.arange(vocab) % 64 < 32
            ],
            "A row is longer than the block. Loop over all of it.": logits[:, :64],
        }.items():
            mistakes[advice] = seen.max(axis=1) + temperature * np.log(min_p)
        wanted = largest + temperature * np.log(min_p)
        compare(out, wanted, f"{temperature=} and {min_p=}", relative=1e-5, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the draw", check_draw),
    "debug": Exercise("Mend the filter", check_survivors),
    "transfer": Exercise("Min-p", check_min_p),
}
