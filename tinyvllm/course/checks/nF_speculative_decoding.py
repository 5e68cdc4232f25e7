"""Notebook F: speculative decoding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, require, same


def pair(result: Any, what: str) -> tuple[Any, Any]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    require(is_pair, f"It returned {result!r:.60}. Return two things: {what}.")
    return result[0], result[1]


def has_nan(result: Any) -> bool:
    values = np.asarray(result)
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def check_judge(judge: Callable[..., Any]) -> None:
    random = np.random.RandomState(0)
    for size in [0, 1, 1, 1, *[2, 3, 4] * 8]:
        p, q = (random.dirichlet([3] * 5, rows).round(2) for rows in (size + 1, size))
        draft, uniforms = random.randint(5, size=size).tolist(), random.rand(size).round(3)
        at = np.arange(size), draft
        is_accepted = [*(uniforms * q[at] < p[at]), False]
        count = is_accepted.index(False)
        with case(f"{draft=}, whose tokens have p={p[at]} and q={q[at]}, and {uniforms=}"):
            result = judge(list(draft), p.copy(), q.copy(), uniforms.copy())
            found, following = pair(result, "a count and a distribution")
            mistakes = {
                "Nothing after the first rejection counts.": sum(is_accepted),
                "The ratio is p over q.": [*(uniforms * p[at] < q[at]), False].index(False),
            }
            same(found, count, "the number of accepted tokens", mistakes)
            if count == size:
                wrong = {"The bonus token has the last row of p.": p[size - 1]}
                compare(following, p[size], "every token accepted", mistakes=wrong)
            else:
                missing = np.maximum(0, p[count] - q[count])
                wrong = {
                    "After a rejection, draw from the residual distribution, not p.": p[count],
                    "Divide it by its sum.": missing,
                }
                compare(following, missing / missing.sum(), "a rejection", mistakes=wrong)

    for target, uniform in [(0.25, 0.5), (0.0, 0.0)]:
        p, q = np.array([[target, 1 - target]] * 2), np.array([[0.5, 0.5]])
        with case(f"one drafted token, with p={target} and q=0.5, and a uniform of {uniform}"):
            found, _ = pair(judge([0], p, q, np.array([uniform])), "a count and a distribution")
            tie = {"Accept only if it is less. Otherwise a token whose p is 0 could pass.": 1}
            same(found, 0, "the number of accepted tokens", tie)


def check_rows(rows_for: Callable[[list[int], list[int]], Any]) -> None:
    for tokens, draft in [([4], []), ([7, 8, 9], [5]), ([3, 3], [6, 0, 6, 2])]:
        text, last = tokens + draft, len(tokens) - 1
        with case(f"{tokens=} and {draft=}"):
            rows = rows_for(list(tokens), list(draft))
            same([row[0] for row in rows], text[last:], "the list of ids")
            for place, (_, position, history) in enumerate(rows, last):
                late = {"That is the position of the token to be drawn.": place + 1}
                same(position, place, f"row {place - last}'s position", late)
                mistakes = {
                    "A row follows the drafted tokens before it, so they count too.": tokens,
                    "A row must not see the token that it is to judge.": text[: place + 2],
                }
                same(list(history), text[: place + 1], f"row {place - last}'s history", mistakes)


def check_walk(walk: Callable[[list[int], list[int], list[int]], Any]) -> None:
    cases = [
        ([9], [-1], [4], [0]),
        ([9, 1, 2, 3], [-1, 0, 1, 2], [1, 2, 3, 4], [0, 1, 2, 3]),
        ([9, 1, 2, 3], [-1, 0, 1, 2], [1, 7, 3, 4], [0, 1]),
        ([9, 1, 2, 3], [-1, 0, 0, 0], [3, 5, 6, 7], [0, 3]),
        ([9, 1, 2, 5, 5, 6, 8], [-1, 0, 0, 1, 2, 2, 4], [2, 5, 5, 0, 8, 1, 9], [0, 2, 4, 6]),
        ([9, 1, 2, 4], [-1, 0, 0, 1], [4, 4, 0, 3], [0]),
        ([0, 0, 1, 0], [-1, 0, 1, 1], [0, 0, 5, 0], [0, 1, 3]),
    ]
    for ids, parents, drawn, path in cases:
        with case(f"{ids=}, {parents=} and {drawn=}"):
            tokens, rows = pair(walk(list(ids), list(parents), list(drawn)), "tokens and rows")
            same(list(rows), path, "the list of rows", {"Row 0 is kept too.": path[1:]})
            wanted = [drawn[row] for row in path]
            short = {"The last row that is kept has drawn a token too.": wanted[:-1]}
            same(list(tokens), wanted, "the list of tokens", short)


EXERCISES = {
    "rebuild": Exercise("Rebuild the acceptance rule, for a whole draft", check_judge),
    "debug": Exercise("Mend the rows of a verifying step", check_rows),
    "transfer": Exercise("Verify a tree", check_walk),
}
