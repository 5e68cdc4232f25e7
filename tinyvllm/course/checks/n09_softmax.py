"""Notebook 09: softmax and the causal mask."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.comparing import compare, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import Array, HostArray, Kernel, to_device, to_host
from tinyvllm.kernels.causal_softmax import causal_softmax


def _softmax_over(scores: HostArray, visible: HostArray) -> HostArray:
    with np.errstate(invalid="ignore"):
        seen = np.where(visible, scores, -np.inf)
        weights = np.exp(seen - seen.max(axis=-1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _scores(*shape: int, shift: float = 0) -> HostArray:
    values = 3 * np.random.default_rng(shape).standard_normal(shape) + shift
    return values.astype(np.float32).astype(np.float64)


def check_softmax() -> None:
    cases = [(2, 5, 5, 0), (1, 3, 70, 0), (1, 2, 1100, 0), (1, 4, 40, 200), (1, 4, 40, -1e6)]
    for heads, queries, keys, shift in cases:
        scores = _scores(heads, queries, keys, shift=shift)
        on_device = to_device(scores, np.float32)
        causal_softmax(on_device)
        case = f"{queries} queries, {keys} keys and scores near {shift}"
        advice = (
            "expf overflowed. Subtract the row's maximum first."
            if shift > 0
            else "every expf came out as 0. Is the maximum right when all scores are negative?"
        )
        require(not shift or np.isfinite(to_host(on_device)).all(), f"With {case}, {advice}")

        def up_to(offset: int, queries: int = queries, keys: int = keys) -> HostArray:
            return np.tri(queries, keys, offset, dtype=bool)

        visible = up_to(keys - queries)
        wanted, unmasked = _softmax_over(scores, visible), _softmax_over(scores, up_to(keys))
        mistakes = {
            "Each thread has used only its own total. Use what block_sum returns.": visible * 1.0,
            "Nothing is masked: each query sees the future.": unmasked,
            "The future is zeroed, but still counts in the total.": unmasked * visible,
            "The future's scores are still there. They must become 0.": np.where(
                visible, wanted, scores
            ),
            "A query must see its own key too.": (
                np.nan_to_num(_softmax_over(scores, up_to(keys - queries - 1)))
            ),
            "The queries are the last tokens, and not the first. Even query 0 sees the "
            "keys - queries tokens before it.": _softmax_over(scores, up_to(0)),
        }
        compare(on_device, wanted, case, relative=1e-4, absolute=1e-7, mistakes=mistakes)
    _require_hidden_is_ignored(lambda scores: causal_softmax(scores[None]))


def _require_hidden_is_ignored(softmax: Callable[[Array], None]) -> None:
    scores = to_device([[-200, 300], [-200, -200]], np.float32)
    softmax(scores)
    require(
        np.isfinite(to_host(scores)).all(),
        "With visible scores of -200 and a hidden one of 300, there is NaN. The maximum must "
        "start at -INFINITY, and take in the visible keys only.",
    )


def check_window(window_softmax: Kernel) -> None:
    for tokens, window in [(6, 3), (5, 1), (4, 9), (70, 40)]:
        scores = _scores(tokens, tokens, shift=100)
        on_device = to_device(scores, np.float32)
        window_softmax[tokens, 32](on_device, tokens, window)
        back = np.arange(tokens)[:, None] - np.arange(tokens)
        mistakes = {
            "The window is one too wide: it includes the token itself.": (
                _softmax_over(scores, (back >= 0) & (back <= window))
            ),
            "Tokens that have left the window are still seen.": _softmax_over(scores, back >= 0),
        }
        wanted = _softmax_over(scores, (back >= 0) & (back < window))
        case = f"{tokens} tokens and a window of {window}"
        compare(on_device, wanted, case, relative=1e-4, absolute=1e-7, mistakes=mistakes)
    _require_hidden_is_ignored(lambda scores: window_softmax[2, 32](scores, 2, 2))


EXERCISES = {
    "rebuild": Exercise("Rebuild causal softmax", check_softmax, "causal_softmax.cu"),
    "debug": Exercise("Mend the softmax", check_softmax, "causal_softmax.cu"),
    "transfer": Exercise("A sliding window", check_window),
}
