"""Notebook 03: GPU and CPU memory, and a first kernel."""

import math

import numpy as np

from tinyvllm.course.comparing import compare, poisoned, random_bf16
from tinyvllm.course.exercises import Exercise
from tinyvllm.course.habits import require_shared_out
from tinyvllm.device import Kernel, to_device, traced
from tinyvllm.kernels.add import add


def check_add() -> None:
    for count in (256, 512, 1000, 1):
        (x, on_device), (y, update) = random_bf16(count), random_bf16(count, seed=1)
        with traced() as trace:
            add(on_device, update)
        rounds = np.where(np.arange(count) < 256, math.ceil(count / 256), 0)
        mistakes = {
            "x has been overwritten with update. Add to it.": y,
            "x has not changed. Is the sum stored back into it?": x,
            "Every block has worked on the first 256 elements. Use blockIdx.x too.": x + rounds * y,
        }
        compare(on_device, x + y, f"{count} elements", absolute=0.02, mistakes=mistakes)
        require_shared_out(trace, most_bytes=2)


def check_reverse(reverse: Kernel) -> None:
    for count, threads in [(8, 8), (32, 8), (100, 32)]:
        x, out = np.arange(count, dtype=np.float32), poisoned(count, np.float32)
        reverse[math.ceil(count / threads), threads](out, to_device(x), count)
        advice = "No thread has that index. How many elements come before a block's first?"
        compare(out, x[::-1], f"{count} elements in blocks of {threads}", unwritten=advice)


def check_add_bias(add_bias: Kernel) -> None:
    for rows, width in [(8, 8), (3, 100), (70, 5)]:
        (x, on_device), (bias, offsets) = random_bf16(rows, width), random_bf16(width)
        with traced() as trace:
            add_bias[math.ceil(rows * width / 64), 64](on_device, offsets, rows, width)
        by_row = x + bias[np.arange(rows) % width, None]
        mistakes = {"i / width is the row. The bias goes by the column.": by_row}
        compare(on_device, x + bias, f"{rows} rows of {width}", mistakes=mistakes)
        require_shared_out(trace, most_bytes=2)


EXERCISES = {
    "rebuild": Exercise("Rebuild add", check_add, "add.cu", is_kept=True),
    "debug": Exercise("Mend reverse", check_reverse),
    "transfer": Exercise("Add a bias", check_add_bias),
}
