"""Notebook 21: prefix caching."""

from collections.abc import Callable
from typing import Any

from tinyvllm.course.comparing import require
from tinyvllm.course.exercises import Exercise


def check_chain(fingerprints: Callable[[list[int], int], list[Any]]) -> None:
    for length in (5, 4, 1):
        found = len(fingerprints(list(range(length)), 2))
        require(
            found == length // 2,
            f"{length} tokens in blocks of 2 gave {found}. Only full ones count.",
        )
    base = fingerprints([1, 2, 3, 4, 5, 6], 2)
    require(fingerprints([1, 2, 3, 4, 9, 9], 2)[:2] == base[:2], "Equal prefixes must agree.")
    others = [
        ([1, 2, 3, 4, 6, 5], "Blocks with the same tokens in another order must differ."),
        ([1, 2, 9, 9, 5, 6], "Equal blocks after different beginnings must differ."),
        ([9, 9, 3, 4, 5, 6], "A fingerprint must cover every earlier block, not just one."),
        ([3, 4, 1, 2, 5, 6], "The order of the earlier blocks matters too."),
    ]
    for tokens, advice in others:
        require(fingerprints(tokens, 2)[2] != base[2], f"{tokens} ends like 1 to 6. {advice}")


def check_reusable(reusable: Callable[..., list[int]]) -> None:
    cases = [
        ({"a": 7, "b": 3}, 13, [7, 3], "Take the known blocks from the front."),
        ({"a": 7, "b": 3}, 12, [7, 3], "Block c is left to compute, so both hits can stay."),
        ({"a": 7, "c": 5}, 13, [7], "Stop at the first miss."),
        ({"a": 7, "b": 3, "c": 5}, 12, [7, 3], "At least one token must be left to compute."),
        (
            {"a": 0, "b": 3, "c": 5},
            13,
            [0, 3, 5],
            "Here all three can be used, block 0 among them.",
        ),
    ]
    for known, length, wanted, advice in cases:
        found = reusable(["a", "b", "c"], known, length, 4)
        case = f"With the chain a, b, c, {known=} and {length} tokens in blocks of 4"
        require(found == wanted, f"{case}: {found}, not {wanted}. {advice}")


def check_victim(victim: Callable[[list[int], dict[int, int]], int]) -> None:
    cases = [
        ([4, 2, 9], {4: 5, 2: 1, 9: 3}, 2, "Take the one that was reused least."),
        ([4, 9, 2], {4: 5}, 9, "Among equals, take the one idle the longest."),
        ([4, 9], {4: 1}, 9, "A block that is not in `reuses` has never been reused."),
        ([4, 2], {4: 3, 2: 2, 7: 1}, 2, "Only an idle block can be evicted."),
    ]
    for idle, reuses, wanted, advice in cases:
        found = victim(list(idle), dict(reuses))
        require(found == wanted, f"With {idle=} and {reuses=}: {found}, not {wanted}. {advice}")


EXERCISES = {
    "rebuild": Exercise("Rebuild the chain", check_chain),
    "debug": Exercise("Mend the lookup", check_reusable),
    "transfer": Exercise("Another eviction policy", check_victim),
}
