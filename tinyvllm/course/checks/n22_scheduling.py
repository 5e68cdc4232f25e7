"""Notebook 22: scheduling under pressure."""

import itertools
import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tinyvllm.course.comparing import case, require, same
from tinyvllm.course.exercises import Exercise


def check_share_out(share_out: Callable[[list[int], int], list[int]]) -> None:
    queues = [[1, 1, 3], [1, 1, 15], [1, 20, 5], [5, 3, 1, 1], [30], [4, 6, 2, 9, 1], []]
    for budget, pending in itertools.product((8, 13, 1), queues):
        spent = [min(budget, each) for each in itertools.accumulate(pending, initial=0)]
        wanted = [after - before for before, after in itertools.pairwise(spent)]
        mistakes = {
            "A prompt gets what the others have left of the budget.": [
                min(each, budget) for each in pending
            ],
            "Once the budget is spent, the rest get 0.": [each for each in wanted if each],
        }
        found = list(share_out(list(pending), budget))
        if [max(0, each) for each in found] == wanted:
            mistakes["Once the budget is spent, the rest get 0, and no less."] = found
        same(found, wanted, f"for {pending} and a budget of {budget}, the result", mistakes)


def check_preempt(preempt: Callable[[list[Any], list[Any], list[int]], None]) -> None:
    for tables, queued in [([[1], [2, 3]], 1), ([[4, 1, 6], [5], [3, 2], [7, 8]], 2), ([[2]], 0)]:
        old = [
            SimpleNamespace(blocks=list(table), computed=4 * len(table) - 1, name=name)
            for name, table in zip("ABCD", tables, strict=False)
        ]
        behind = [SimpleNamespace(blocks=[], computed=0, name=name) for name in "XY"[:queued]]
        running, waiting, free, victim = list(old), list(behind), [0], old[-1]
        with case(f"running={_names(old)} with the blocks {tables}, and waiting={_names(behind)}"):
            preempt(running, waiting, free)
            advice = "The oldest request must go on running, or nothing promises that any ends."
            same(_names(running), _names(old[:-1]), "`running`", {advice: _names(old[1:])})
            same(sorted(free), sorted([0, *tables[-1]]), "`free`, sorted,")
            same(list(victim.blocks), [], "the victim's table")
            require(
                victim.computed == 0,
                f"The victim has no blocks, yet claims {victim.computed} cached tokens.",
            )
            advice = "The victim arrived before the others, and belongs at the front of the queue."
            last = {advice: _names([*behind, victim])}
            same(_names(waiting), _names([victim, *behind]), "`waiting`", last)
            found = [(each.blocks, each.computed) for each in running]
            kept = [(table, 4 * len(table) - 1) for table in tables[:-1]]
            same(found, kept, "(blocks, computed) of those still running")


def _names(requests: list[Any]) -> list[str]:
    return [each.name for each in requests]


def check_urgent(most_urgent: Callable[[list[tuple[int, int]], float, float], int]) -> None:
    cases = [
        ([(2, 99), (1, 99)], 100, 10, "A lower number is more urgent."),
        ([(0, 99), (3, 60)], 100, 10, "After 40 seconds, a priority of 3 has fallen to -1."),
        ([(3, 80), (0, 99)], 100, 10, "After 20 seconds, a priority of 3 has only fallen to 1."),
        ([(1, 81), (0, 90)], 100, 10, "Waiting counts smoothly, and on past 0."),
        ([(0, 100), (2, 80)], 100, 10, ""),
        ([(2, 80), (0, 100)], 100, 10, ""),
        ([(1, 90), (2, 80), (0, 100)], 100, 10, ""),
        ([(7, 3)], 3, 10, ""),
    ]
    dice = random.Random(0)
    for _ in range(200):  # Dividing by a power of two is exact, so a tie is one in any formula.
        requests = [(dice.randint(-1, 5), arrival) for arrival in dice.sample(range(20), 5)]
        cases.append((requests, dice.choice([20, 57]), dice.choice([1, 2, 4, 16]), ""))
    for requests, now, patience, fact in cases:
        aged = [priority - (now - arrival) / patience for priority, arrival in requests]
        tied = [index for index, each in enumerate(aged) if each == min(aged)]
        wanted = min(tied, key=lambda index: requests[index][1])
        found = most_urgent(list(requests), now, patience)
        if found in tied:
            fact = "These tie, so the earlier arrival wins."
        elif found not in range(len(requests)):
            fact = "Return an index."
        what = f"for {requests}, {now=} and {patience=}, the result"
        same(found, wanted, what, {fact or f"Their priorities are now {aged}.": found})


EXERCISES = {
    "rebuild": Exercise("Rebuild the budget", check_share_out),
    "debug": Exercise("Mend preemption", check_preempt),
    "transfer": Exercise("Priorities that do not starve", check_urgent),
}
