"""Notebook 05: embeddings."""

import numpy as np

from tinyvllm.course.comparing import compare, poisoned, random_bf16
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.habits import require_coalesced, require_shared_out, require_wide
from tinyvllm.device import Kernel, to_device, traced
from tinyvllm.kernels.embedding import embedding

IDS = [6, 0, 6, 3]
TAIL = "Does some thread reach the end of every row, whatever its length?"


def check_embedding() -> None:
    for width in (256, 576, 8, 8200):
        (table, on_device), out = random_bf16(7, width), poisoned((len(IDS), width))
        with traced() as trace:
            embedding(out, on_device, to_device(IDS, np.int32))
        mistakes = {"That is row `token` of the table. You want row ids[token].": table[: len(IDS)]}
        compare(out, table[IDS], f"rows of {width}", relative=0, mistakes=mistakes, unwritten=TAIL)
        require_shared_out(trace, most_bytes=32)
    require_wide(trace)


def check_copy_rows(copy_rows: Kernel) -> None:
    for width in (1000, 64, 2048):
        (table, on_device), out = random_bf16(7, width), poisoned((len(IDS), width))
        with traced() as trace:
            copy_rows[len(IDS), 64](out, on_device, to_device(IDS, np.int32), width)
        compare(out, table[IDS], f"rows of {width} and 64 threads", relative=0, unwritten=TAIL)
    require_shared_out(trace, most_bytes=64)
    require_coalesced(trace)


def check_embed_with_position(kernel: Kernel) -> None:
    positions = [5, 6, 0, 2]
    for width in (256, 1048):
        (words, word_table), (places, place_table) = (random_bf16(7, width, seed=s) for s in (0, 1))
        out, rows = poisoned((len(IDS), width)), [to_device(x, np.int32) for x in (IDS, positions)]
        with traced() as trace:
            kernel[len(IDS), 32](out, word_table, place_table, *rows, width // 8)
        mistakes = {
            "A token's position is positions[token], and not its row in this launch.": (
                words[IDS] + places[: len(IDS)]
            ),
            "The position's row has not been added.": words[IDS],
        }
        wanted = words[IDS] + places[positions]
        compare(out, wanted, f"rows of {width}", mistakes=mistakes, unwritten=TAIL)
    require_shared_out(trace, most_bytes=80)
    require_wide(trace)


EXERCISES = {
    "rebuild": Exercise("Rebuild the lookup", check_embedding, "embedding.cu", is_kept=True),
    "debug": Exercise("Mend copy_rows", check_copy_rows),
    "transfer": Exercise("Add positions", check_embed_with_position),
}
