"""Notebook 17: continuous batching."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tinyvllm.course.comparing import compare, require
from tinyvllm.course.exercises import Exercise


def check_flatten(flatten: Callable[[list[tuple[list[int], int]]], Any]) -> None:
    requests = [([10, 11, 12], 2), ([20, 21, 22], 0), ([30, 31, 32, 33], 2)]
    ids, positions, rows = map(list, flatten(requests))
    case = f"For {requests},"
    require(ids == [12, 20, 21, 22, 32, 33], f"{case} the ids are {ids}. Skip what is cached.")
    require(
        positions == [2, 0, 1, 2, 2, 3],
        f"{case} the positions are {positions}. Each counts from the start of its own text.",
    )
    require(rows == [0, 3, 5], f"{case} the rows are {rows}. They count through the whole batch.")


def check_turn_over(turn_over: Callable[[list[Any], list[Any], int], None]) -> None:
    def requests(names: str) -> list[SimpleNamespace]:
        return [SimpleNamespace(name=n, finish_reason="stop" * n.isupper() or None) for n in names]

    for before, queue, after in [("aBc", "xy", "acx"), ("aBC", "", "a"), ("A", "wxyz", "wxy")]:
        running, waiting = requests(before), requests(queue)
        turn_over(running, waiting, 3)
        found, left = ("".join(each.name for each in group) for group in (running, waiting))
        case = (
            f"With {before!r} running (capitals have finished) and {queue!r} waiting for 3 seats,"
        )
        require(
            found != before,
            f"{case} the finished request is still there in the caller's list. `running = ...` "
            "only renames; `running[:] = ...` changes the list itself.",
        )
        require(found.islower(), f"{case} {found!r} run next: a finished request is still there.")
        require(len(found) >= len(after), f"{case} {found!r} run next: a seat stands empty.")
        require(found == after, f"{case} {found!r} run next, and it should be {after!r}.")
        require(left == queue.lstrip(after), f"{case} {left!r} are left waiting.")


def check_on_time(share_on_time: Callable[..., float]) -> None:
    cases = [
        ([(0, [1, 1.25, 1.5])], 1, "The wait for the first token is not a gap."),
        ([(10, [11])], 1, "The first token's wait counts from the arrival."),
        ([(0, [3, 3.25])], 0, "That first token was late."),
        ([(0, [0, 0.01, 0.02, 0.03, 0.04, 1])], 0, "One long gap breaks the promise."),
        ([(0, [2, 2.5]), (0, [9]), (1, [2]), (5, [6])], 0.75, "Exactly on the limit is on time."),
    ]
    for requests, wanted, advice in cases:
        case = f"{requests}, first=2 and gap=0.5"
        mistakes = {advice: 1 - wanted if wanted in (0, 1) else 0.5}
        compare(share_on_time(requests, 2, 0.5), wanted, case, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the ragged batch", check_flatten),
    "debug": Exercise("Mend the turnover", check_turn_over),
    "transfer": Exercise("Goodput", check_on_time),
}
