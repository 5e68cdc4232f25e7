"""Notebook 16: static batching."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyvllm.course.comparing import compare, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.habits import require_shared_out
from tinyvllm.device import Kernel, to_device, traced


def check_store(store: Kernel) -> None:
    seats, positions = np.array([2, 0, 2, 1]), np.array([3, 0, 1, -1])
    for width in (32, 200):
        (before, cache), (rows, new_rows) = random_bf16(3, 5, width), random_bf16(4, width)
        with traced() as trace:
            store[4, 32](cache, new_rows, *to_device([seats, positions], np.int32), 5, width)
        wanted = before.copy()
        wanted[seats[:3], positions[:3]] = rows[:3]
        spilled, short = wanted.copy(), wanted.copy()
        spilled[0, -1], short[..., 32:] = rows[3], before[..., 32:]
        mistakes = {
            "The padding row was stored, in the last slot of the seat before.": spilled,
            "A row can be longer than the block.": short,
        }
        compare(cache, wanted, f"rows of {width}", relative=0, mistakes=mistakes)
    require_shared_out(trace, most_bytes=16)


def check_pad(pad: Callable[[list[list[int]]], Any]) -> None:
    ids, positions, rows = map(list, pad([[5], [6, 7, 8], [9, 4]]))
    case = "For [[5], [6, 7, 8], [9, 4]],"
    require(
        ids == [5, 0, 0, 6, 7, 8, 9, 4, 0], f"{case} the ids are {ids}. Pad on the right with 0."
    )
    require(
        positions == [0, -1, -1, 0, 1, 2, 0, 1, -1],
        f"{case} the positions are {positions}. Padding must be marked with -1.",
    )
    require(rows == [0, 5, 7], f"{case} the rows are {rows}. Each must be a last real token.")


def check_group(group: Callable[[list[int], int], list[list[int]]]) -> None:
    for lengths, seats in [([9, 1, 8, 2], 2), ([3, 50, 4, 40, 2], 2), ([7, 1, 7, 1, 5, 9, 2], 3)]:
        batches = [list(batch) for batch in group(list(lengths), seats)]
        case = f"For {lengths} and {seats} seats you gave {batches}."
        members = sorted(index for batch in batches for index in batch)
        require(members == list(range(len(lengths))), f"{case} Each index must appear once.")
        require(
            all(0 < len(batch) <= seats for batch in batches), f"{case} A batch has 1 to {seats}."
        )
        rows = seats * sum(max(lengths[index] for index in batch) for batch in batches)
        least = seats * sum(sorted(lengths, reverse=True)[::seats])
        advice = "Let the short batch have the shortest prompts." if len(lengths) % seats else ""
        require(rows == least, f"{case} That is {rows} rows, and {least} are enough. {advice}")


EXERCISES = {
    "rebuild": Exercise("Rebuild the store", check_store),
    "debug": Exercise("Mend the padding", check_pad),
    "transfer": Exercise("Sort first", check_group),
}
