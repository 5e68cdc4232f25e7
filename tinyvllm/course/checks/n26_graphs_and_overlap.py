"""Notebook 26: CUDA graphs and overlap."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinyvllm.course.comparing import compare, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.device import capture
from tinyvllm.device.checking import unchecked


def check_hand_out(hand_out: Callable[[list[Any], list[int], int], list[Any]]) -> None:
    old, going, stopping = owed = [
        SimpleNamespace(tokens=tokens, finished=finished)
        for tokens, finished in [([1, 9], True), ([2, ~1], False), ([3, ~2], False)]
    ]
    ended = hand_out(list(owed), [5, 6, 9], 9)
    require(old.tokens == [1, 9], f"A request that had finished now has {old.tokens}. Skip it.")
    require(going.tokens != [2, 5], "A request got its neighbour's token. Every row counts.")
    require(
        (going.tokens, stopping.tokens) == ([2, 6], [3, 9]),
        f"[2, ~1] and [3, ~2] became {going.tokens} and {stopping.tokens}. "
        "The token takes the placeholder's place.",
    )
    require(stopping.finished and not going.finished, "Finish those that drew `stop`, only.")
    require(ended == [stopping], "Return a list of just those that finished in this call.")


def check_graph(make_step: Callable[..., Callable[[list[float], float], Any]]) -> None:
    captures, replays = [], []

    def counting(work: Callable[[], object]) -> Callable[[], None]:
        captures.append(work)
        replay = capture(work)

        def counted() -> None:
            replays.append(work)
            replay()

        return counted

    with unchecked():  # Checked launches run at once, and so cannot be recorded.
        step = make_step(counting)
        for numbers, factor in [([1.0, 2, 3, 4], 2.0), ([5.0, 6, 7, 8], 3.0)]:
            mistakes = {
                "The graph still reads the array that it was captured with.": np.zeros(4),
                "The graph has kept the factor that it was captured with.": np.array(numbers),
            }
            wanted = factor * np.array(numbers)
            compare(step(numbers, factor), wanted, f"{numbers} and {factor}", mistakes=mistakes)
    require(len(captures) == 1, f"The numbers are right, but it captured {len(captures)} times.")
    require(len(replays) == 2, "The numbers are right, but each step should replay the graph once.")


def check_sizes(best_sizes: Callable[[list[int], int], list[int]]) -> None:
    cases = [
        ([3, 9, 5], 1, [9], "Every batch must fit, so the largest is always needed."),
        ([1, 7, 8, 20], 2, [8, 20], "Count the padding of every batch, and take the least."),
        ([1] * 9 + [7, 8, 20], 2, [1, 20], "A size that occurs often is padded often."),
        ([2, 2, 3, 10, 11, 30], 3, [3, 11, 30], "The commonest sizes are not always the best."),
    ]
    for batches, count, wanted, advice in cases:
        found = list(best_sizes(list(batches), count))
        require(found == wanted, f"For {batches} and {count=}: {found}, not {wanted}. {advice}")


EXERCISES = {
    "rebuild": Exercise("Rebuild the hand-out", check_hand_out),
    "debug": Exercise("Mend the graph", check_graph),
    "transfer": Exercise("Choose the sizes", check_sizes),
}
