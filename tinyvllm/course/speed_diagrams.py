"""Drawings for part IV: who holds what, and what happens when."""

from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.course.diagrams import box, canvas
from tinyvllm.course.plots import AMBER, BLUE, GREEN, GREY, PINK, RED, SKY, panels

_COLOURS = (BLUE, AMBER, GREEN, PINK, SKY, RED)

Span = tuple[float, float, str, int]  # Start, length, label, and the number of its colour.


def schedule(rows: Mapping[str, Sequence[Span]], title: str) -> None:
    """A sketch of work along time. A row with no spans is a heading."""
    end = max(start + length for spans in rows.values() for start, length, _, _ in spans)
    axes = canvas(end, len(rows) + 0.6, title, 0.8 + 0.4 * len(rows))
    for y, (name, spans) in enumerate(rows.items()):
        if spans:
            axes.text(-0.01 * end, y + 0.45, name.strip(), ha="right", va="center")
        else:
            axes.text(0, y + 0.75, name, weight="bold")
        for start, length, label, colour in spans:
            box(axes, start, y + 0.05, (length, 0.8), label, _COLOURS[colour], 8)
    axes.text(end, len(rows) + 0.5, "time (a sketch, not a measurement) →", ha="right", color=GREY)


def fragments(lane: int) -> None:
    """Which lane holds each number of an mma's three matrices. One lane's are named."""
    shapes = {"A, 16 by 16": (16, 16), "B, 16 by 8": (16, 8), "C, 16 by 8": (16, 8)}
    every = panels(3, 4.3, width_ratios=[2, 1, 1])
    for axes, (title, shape) in zip(every, shapes.items(), strict=True):
        row, column = np.indices(shape)
        is_b = title[0] == "B"
        owner = 4 * column + row % 8 // 2 if is_b else 4 * (row % 8) + column % 8 // 2
        axes.imshow(np.where(owner == lane, 3, owner % 2 * 0.4), "Oranges", vmin=0, vmax=6)
        for (y, x), holder in np.ndenumerate(owner):
            name = {
                "A": f"a{y // 8 + x // 8 * 2}",
                "B": f"b{y // 8}",
                "C": f"c{y // 8 * 2 + x % 2}",
            }
            text = name[title[0]] if holder == lane else str(holder)
            axes.text(x, y, text, ha="center", va="center", size=6.5)
        axes.set(title=title, xlabel="column", xticks=range(0, shape[1], 4), yticks=range(0, 16, 4))
    every[0].set_ylabel("row")
    every[0].figure.suptitle(f"The lane that holds each number. Lane {lane}'s are in orange.")
