"""Notebook 22: scheduling under pressure."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tinyvllm.course.comparing import require
from tinyvllm.course.exercises import Exercise


def check_share_out(share_out: Callable[[list[int], int], list[int]]) -> None:
    cases = [
        ([1, 1, 3], [1, 1, 3], "Everything fits."),
        ([1, 1, 15], [1, 1, 6], "A prompt gets what the others have left of the budget."),
        ([1, 20, 5], [1, 7, 0], "Once the budget is spent, the rest get 0."),
    ]
    for pending, wanted, advice in cases:
        found = list(share_out(list(pending), 8))
        require(
            found == wanted, f"For {pending} and a budget of 8: {found}, not {wanted}. {advice}"
        )


def check_preempt(preempt: Callable[[list[Any], list[Any], list[int]], None]) -> None:
    old, new, queued = (
        SimpleNamespace(blocks=b, computed=c) for b, c in [([1], 4), ([2, 3], 7), ([], 0)]
    )
    running, waiting, free = [old, new], [queued], [0]
    preempt(running, waiting, free)
    require(
        len(running) == 1 and running[0] is old,
        "The oldest request must go on running, or nothing promises that any request ends.",
    )
    require(sorted(free) == [0, 2, 3] and not new.blocks, "The victim's blocks must all be freed.")
    require(
        new.computed == 0, f"The victim has no blocks, yet claims {new.computed} cached tokens."
    )
    require(
        len(waiting) == 2 and waiting[0] is new,
        "The victim arrived before anyone who is waiting, and belongs at the front of the queue.",
    )


def check_urgent(most_urgent: Callable[[list[tuple[int, int]], float, float], int]) -> None:
    cases = [
        ([(2, 99), (1, 99)], 1, "A lower number is more urgent."),
        ([(0, 99), (3, 60)], 1, "After 40 seconds, a priority of 3 has fallen to -1."),
        ([(3, 80), (0, 99)], 1, "After 20 seconds, a priority of 3 has only fallen to 1."),
        ([(0, 100), (2, 80)], 1, "These tie, so the earlier arrival wins."),
        ([(1, 81), (0, 90)], 1, "Waiting counts smoothly, not in whole steps, and on past 0."),
        ([(0, 82), (1, 79), (0, 95)], 0, "Compare them all, without rounding."),
    ]
    for requests, wanted, advice in cases:
        found = most_urgent(list(requests), 100, 10)
        require(
            found == wanted,
            f"For {requests}, now=100, patience=10: {found}, not {wanted}. {advice}",
        )


EXERCISES = {
    "rebuild": Exercise("Rebuild the budget", check_share_out),
    "debug": Exercise("Mend preemption", check_preempt),
    "transfer": Exercise("Priorities that do not starve", check_urgent),
}
