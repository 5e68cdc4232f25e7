"""Drawings for appendices D and E: levels, scales and packed words."""

from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, PINK, RED, SKY, panels
from tinyvllm.device import HostArray

_COLOURS = (BLUE, AMBER, GREEN, PINK, SKY, RED)


def levels(rows: Mapping[str, tuple[HostArray, HostArray]], title: str) -> None:
    """Each row is some weights, and the levels to which they are rounded."""
    (axes,) = panels(1, 0.9 + 0.8 * len(rows))
    for y, (weights, own) in enumerate(rows.values()):
        axes.plot(own, np.full(len(own), y + 0.2), "|", color=BLUE, markersize=12)
        axes.plot(weights, np.full(len(weights), y - 0.25), "o", color=RED, markersize=4)
        for weight in weights:
            arrow(axes, (weight, y - 0.25), (own[np.abs(own - weight).argmin()], y + 0.1))
    axes.set_yticks(range(len(rows)), list(rows))
    label = "weights (dots), and the levels (bars) that they are rounded to"
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label, title=title)


def sharing(tiles: Mapping[str, tuple[int, int]], rows: int = 4, columns: int = 8) -> None:
    """A small matrix for each name, cut into tiles of this height and width."""
    title = "The weights in one box share a scale"
    axes = canvas(len(tiles) * (columns + 2), rows + 2.4, title, 2.2)
    for place, (name, (height, width)) in enumerate(tiles.items()):
        left = place * (columns + 2) + 1
        axes.text(left + columns / 2, 0.7, name, ha="center")
        for row in range(0, rows, height):
            for column in range(0, columns, width):
                colour = _COLOURS[(row // height * 2 + column // width) % len(_COLOURS)]
                box(axes, left + column, 1 + row, (width, height), "", colour)
        axes.text(left + columns / 2, rows + 1.9, "K inputs", ha="center", color=GREY)
    axes.text(0.5, 1 + rows / 2, "N outputs", rotation=90, ha="center", va="center", color=GREY)


def word(codes: Sequence[int]) -> None:
    axes = canvas(8, 4, "Eight codes in one 32-bit word", 2.1)
    for place, code in enumerate(codes):
        colour, left = _COLOURS[place // 2], 7 - place
        box(axes, place, 0.2, (1, 0.9), f"code {place}: {code}", colour)
        box(axes, left, 2.4, (1, 0.9), f"{code:04b}", colour)
        arrow(axes, (place + 0.5, 1.1), (left + 0.5, 2.4), colour)
        axes.text(left + 0.5, 3.8, f"{4 * place + 3} to {4 * place}", ha="center", color=GREY)
    axes.text(-0.1, 3.8, "bits", ha="right", color=GREY)


def layouts(awq_order: Sequence[int]) -> None:
    """Where the nibbles of each format's first two words belong in the matrix."""
    axes = canvas(33, 12, "The first word (blue, with its nibbles' numbers) and the second", 3.2)
    along_k = [(0, column, column) for column in range(8)]
    formats = {
        "compressed-tensors\n[N, K / 8]": (along_k, [(0, 8, -1)]),
        "GPTQ\n[K / 8, N]": (along_k, [(1, column, -1) for column in range(8)]),
        "AWQ\n[K, N / 8]": ([(row, 0, x) for x, row in enumerate(awq_order)], [(8, 0, -1)]),
    }
    for place, (name, (first, second)) in enumerate(formats.items()):
        left = 11 * place + 1
        axes.text(left + 4.5, 1.6, name, ha="center", fontsize=9)
        own = {(row, column): (str(nibble), BLUE) for row, column, nibble in first}
        own |= {(row, column): ("", AMBER) for row, column, _ in second}
        for row, column in np.ndindex(9, 9):
            box(axes, left + column, 2 + row, (1, 1), *own.get((row, column), ("", "#dddddd")))
        axes.text(left + 4.5, 11.8, "inputs", ha="center", color=GREY)
    axes.text(0.4, 6.5, "outputs", rotation=90, ha="center", va="center", color=GREY)
