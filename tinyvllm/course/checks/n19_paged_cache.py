"""Notebook 19: the paged KV cache."""

from collections.abc import Callable

import numpy as np

from tinyvllm.course.comparing import compare, poisoned, random_bf16, require
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.habits import require_shared_out
from tinyvllm.device import Kernel, to_device, traced


def check_gather(gather: Kernel) -> None:
    table = [4, 0, 3]
    for tokens, block_size, width in [(10, 4, 32), (15, 5, 200)]:
        (host, pool), out = random_bf16(6, block_size, width), poisoned((tokens, width))
        with traced() as trace:
            gather[tokens, 32](out, pool, to_device(table, np.int32), block_size, width)
        flat, (index, offset) = host.reshape(-1, width), np.divmod(np.arange(tokens), block_size)
        mistakes = {
            "The table has not been used.": flat[:tokens],
            "A block's number must be multiplied by block_size.": flat[
                np.take(table, index) + offset
            ],
        }
        wanted, advice = host[np.take(table, index), offset], "A row can be longer than the block."
        compare(
            out, wanted, f"blocks of {block_size}", relative=0, mistakes=mistakes, unwritten=advice
        )
    require_shared_out(trace, most_bytes=16)


def check_grow(grow: Callable[[list[int], int, list[int], int], bool]) -> None:
    for held, tokens, spare, needs in [
        (0, 5, 3, 1),
        (1, 16, 3, 1),
        (1, 17, 3, 2),
        (0, 48, 3, 3),
        (2, 48, 1, 3),
        (1, 60, 2, 4),
    ]:
        table, free = list(range(held)), list(range(10, 10 + spare))
        found, fits = grow(table, tokens, free, 16), needs <= held + spare
        case = f"With {held} held, {spare} free and {tokens} tokens, the table has {len(table)}."
        advice = (
            f"They fill {needs}: divide, rounding up." if fits else "A refusal must change nothing."
        )
        require(found or not fits, f"{case} You refused, but the missing blocks were all free.")
        require(len(table) == (needs if fits else held), f"{case} {advice}")
        require(found == fits, f"{case} You returned {found}.")
        require(
            len({*table, *free}) == len(table + free) == held + spare,
            "A block was lost or doubled.",
        )


def check_behind(blocks_behind: Callable[[int, int, int], int]) -> None:
    cases = [
        (20, 8, 3, "Only blocks that lie wholly before the window can go."),
        (11, 8, 1, "The window includes the token itself, so it sees 4 to 11."),
        (10, 8, 0, "It still sees position 3, which is in block 0."),
        (2, 8, 0, "Early on, the window reaches back past the start."),
    ]
    for position, window, wanted, advice in cases:
        found = blocks_behind(position, window, 4)
        require(
            found == wanted, f"{position=}, {window=}, blocks of 4: {found}, not {wanted}. {advice}"
        )


EXERCISES = {
    "rebuild": Exercise("Rebuild the lookup", check_gather),
    "debug": Exercise("Mend the allocator", check_grow),
    "transfer": Exercise("Give blocks back early", check_behind),
}
