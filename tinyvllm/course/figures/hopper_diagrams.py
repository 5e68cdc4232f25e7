"""Hopper's warpgroups: what they hold, how their tiles are laid out, and when each one works."""

from collections.abc import Mapping, Sequence

import numpy as np

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, RED

_OTHER = "#bbbbbb"
Span = tuple[float, float, str, str]  # Its start, its length, its label and its colour.


def warpgroup() -> None:
    """The three matrices of one wgmma, and where each lives."""
    axes = canvas(100, 50, "One wgmma: 64 × 16 times 16 × 128, by four warps", 4)
    box(axes, 24, 1, (72, 9), "B: 16 × 128, in shared memory\nAll four warps use all of it", RED)
    for warp in range(4):
        top = 13 + 8 * warp
        axes.text(9.5, top + 4, f"warp {warp}", ha="right", va="center", fontsize=9)
        box(axes, 11, top, (9, 8), "A", BLUE)
        for fragment in range(16):
            box(axes, 24 + 4.5 * fragment, top, (4.5, 8), f"c[{fragment}]", GREEN, 7)
    axes.text(15.5, 49, "in shared memory,\nor in registers", ha="center", va="center", fontsize=9)
    note = "in registers. Each box is the 16 × 8 result of one mma."
    axes.text(60, 48, note, ha="center", va="center", fontsize=9)


def swizzle(chunk: int = 2) -> None:
    """Eight rows of a panel, with the chunk that lies in each place."""
    axes = canvas(21, 10.5, f"Where chunk {chunk} of each row lies. A column is four banks", 3.6)
    for left, name, is_swizzled in [(2, "in order", False), (13, "place = chunk ^ row", True)]:
        axes.text(left + 4, 0.8, name, ha="center")
        for row, place in np.ndindex(8, 8):
            held = place ^ row if is_swizzled else place
            box(axes, left + place, 1.3 + row, (1, 1), str(held), RED if held == chunk else _OTHER)
        for row in range(8):
            axes.text(left - 0.2, 1.8 + row, f"row {row}", ha="right", va="center", fontsize=8)
        axes.text(left + 4, 10.1, "128 bytes", ha="center", color=GREY, fontsize=9)


def descriptor() -> None:
    axes = canvas(64, 9, "A matrix descriptor. Addresses and offsets count 16 bytes", 1.7)
    fields = [
        (0, 14, "start address", BLUE),
        (16, 14, "leading offset:\nto the next panel", AMBER),
        (32, 14, "stride offset:\nto the next 8 rows", GREEN),
        (62, 2, "", RED),
    ]
    box(axes, 0, 2, (64, 5), "", "0.9")
    for low, bits, name, colour in fields:
        box(axes, 64 - low - bits, 2, (bits, 5), name, colour)
        axes.text(64 - low - bits / 2, 1.4, f"{low + bits - 1}–{low}", ha="center", fontsize=8)
    axes.text(0, 8.8, "swizzle: 0 none, 1 of 128 bytes, 2 of 64, 3 of 32", color=RED, fontsize=9)


def ring() -> None:
    """Four stages, at a moment when the producer is three loads ahead."""
    axes = canvas(100, 38, "A ring of four stages, with two mbarriers for each", 3.2)
    box(axes, 25, 0, (50, 6), "producer: waits for empty, copies, arrives at full", AMBER)
    text = "consumers: wait for full, multiply, arrive at empty"
    box(axes, 25, 32, (50, 6), text, BLUE)
    states = [
        ("load 4\nfull, phase 1", GREEN),
        ("load 5\nbeing copied", AMBER),
        ("load 2\nbeing multiplied", BLUE),
        ("load 3\nfull, phase 0", GREEN),
    ]
    for stage, (state, colour) in enumerate(states):
        box(axes, 2 + 24.5 * stage, 13, (22.5, 12), f"stage {stage}\n{state}", colour)
    arrow(axes, (38, 6), (38, 13), AMBER)
    arrow(axes, (62, 25), (62, 32), BLUE)


def job() -> None:
    """The 128 rows of a job, for a group of four heads."""
    axes = canvas(100, 41, "A job: 32 tokens × 4 heads, against one KV head", 3.6)
    loads = ["queries", "keys 0", "values 0", "keys 1", "values 1", "…"]
    box(axes, 0, 2, (19, 8), "warpgroup 2\n40 registers", AMBER)
    arrow(axes, (19, 6), (24, 6))
    for index, name in enumerate(loads):
        box(axes, 24 + 12.5 * index, 2, (12.5, 8), name, RED if index else BLUE)
    axes.text(61.5, 13.5, "the ring: each stage has 128 rows", ha="center", color=GREY, fontsize=9)
    parts = [("q", 32, BLUE), ("scores", 64, GREEN), ("weights", 32, AMBER), ("sums", 64, GREEN)]
    for group in range(2):
        top, left = 17 + 10 * group, 24.0
        text = f"warpgroup {group}\ntokens {16 * group} to {16 * group + 15}"
        box(axes, 0, top, (19, 8), text, BLUE)
        for name, registers, colour in parts:
            box(axes, left, top, (registers * 75 / 192, 8), f"{name}\n{registers}", colour)
            left += registers * 75 / 192
    note = "registers of each thread, for a head of 128"
    axes.text(61.5, 39, note, ha="center", color=GREY, fontsize=9)


def ping_pong() -> None:
    """Two warpgroups with the same work, first in step and then alternating."""

    def rounds(start: float, gemms: float, softmax: float, period: float) -> list[Span]:
        pairs = [(start + period * n, start + period * n + gemms) for n in range(3)]
        spans = [(x, gemms, "GEMMs", GREEN) for x, _ in pairs]
        return spans + [(x, softmax, "softmax", AMBER) for _, x in pairs]

    together = rounds(0, 4, 2, 6)
    _timeline({"warpgroup 0": together, "warpgroup 1": together}, "In step, they share each unit")
    apart = {f"warpgroup {n}": rounds(2 * n, 2, 1.5, 4) for n in range(2)}
    _timeline(apart, "Ping-pong: the tensor cores never rest")


def _timeline(rows: Mapping[str, Sequence[Span]], title: str) -> None:
    axes = canvas(18, len(rows) + 0.4, title, 0.6 + 0.5 * len(rows))
    for y, (name, spans) in enumerate(rows.items()):
        axes.text(-0.2, y + 0.5, name, ha="right", va="center", fontsize=9)
        for start, length, label, colour in spans:
            box(axes, start, y + 0.1, (length, 0.8), label, colour, 8)
    axes.text(18, len(rows) + 0.35, "time →", ha="right", color=GREY, fontsize=9)
