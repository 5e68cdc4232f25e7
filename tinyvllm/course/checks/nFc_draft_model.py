"""Notebook Fc: a draft model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course.checks.nF_speculative_decoding import has_nan, pair
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.device import HostArray


def check_resume(resume: Callable[[list[int], list[int]], Any]) -> None:
    for cached, tokens, kept in [
        ([], [1, 2, 3], 0),
        ([1, 2, 3], [1, 2, 3, 4, 5], 3),
        ([1, 2, 3, 4], [1, 2, 7], 2),
        ([1, 2, 3, 4], [1, 7, 3, 4, 5, 6], 1),
        ([1, 2, 3, 4], [1, 2, 3], 2),
        ([0], [0], 0),
        ([5, 2], [1, 2, 3], 0),
    ]:
        agree = [old == real for old, real in zip(cached, tokens, strict=False)]
        mistakes = {
            "The last token must go through the model, for its logits.": len(tokens),
            "After one difference, every key is stale, even if its token agrees.": sum(agree),
        }
        with case(f"{cached=} and {tokens=}"):
            count, rest = pair(resume(list(cached), list(tokens)), "a count and a list of tokens")
            same(count, kept, "the number of entries that stay", mistakes)
            same(list(rest), tokens[kept:], "the list of tokens to compute")


def _model(tokens: list[int]) -> HostArray:
    return np.asarray(2 * np.random.RandomState(tokens).standard_normal(30))


def _noise(position: int) -> HostArray:
    return np.asarray(np.random.RandomState(position).gumbel(size=30))


def _draws(tokens: list[int], temperature: float, count: int, stride: int = 1) -> list[int]:
    text = list(tokens)
    for index in range(count):
        noise = _noise(len(tokens) + stride * index)
        text.append(int((_model(text) + temperature * noise).argmax()))
    return text[len(tokens) :]


def check_guesses(guess_ahead: Callable[..., Any]) -> None:
    for tokens, temperature, count in [
        ([3], 1.0, 1),
        ([4, 1], 1.0, 8),
        ([2], 3.0, 8),
        ([5], 0.4, 9),
    ]:
        mistakes = {
            "Every guess has the first position's noise.": _draws(tokens, temperature, count, 0),
            "Divide the logits by the temperature, but not the noise.": _draws(tokens, 1.0, count),
        }
        with case(f"the target as its own draft model, {tokens=} and {temperature=}"):
            found = guess_ahead(_model, _noise, list(tokens), temperature, count)
            same(list(found), _draws(tokens, temperature, count), "the draft", mistakes)


def check_agreement(agreement: Callable[[HostArray, HostArray], float]) -> None:
    # With two tokens, shared noise is the best coupling. The others are sums of three fractions.
    for first, second, wanted in [
        ([0.5, 0.4, 0.1], [0.2, 0.3, 0.5], 1 / 5 + 12 / 47 + 1 / 10),
        ([0.7, 0.3], [0.4, 0.6], 0.7),
        ([0.2, 0.5, 0.3], [0.2, 0.5, 0.3], 1.0),
        ([0.5, 0.4, 0.1], [0.0, 1.0, 0.0], 0.4),
        ([0.5, 0.5, 0.0], [0.0, 0.5, 0.5], 1 / 3),
        ([1.0, 0.0, 0.0], [0.0, 1.0, 0.0], 0.0),
    ]:
        p, q = np.array(first), np.array(second)
        best = np.minimum(p, q).sum()
        mistakes = {
            "That is the rate of min(1, p/q), which shared noise does not reach.": best,
            "That is for two draws with separate noise.": p @ q,
            "That is only the lower bound.": best / (2 - best),
        }
        with case(f"p={first} and q={second}"), np.errstate(all="ignore"):
            found = agreement(p, q)
            require(not has_nan(found), "The result is NaN. Skip tokens whose p or q is 0.")
            compare(found, wanted, relative=1e-6, absolute=1e-9, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild catching up", check_resume),
    "debug": Exercise("Mend the proposer", check_guesses),
    "transfer": Exercise("The exact acceptance rate of shared noise", check_agreement),
}
