"""Drawings of speculative decoding: a verifying step, the acceptance rule, the two proposers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, PINK, RED, panels
from tinyvllm.device import HostArray

Cell = tuple[str, str]  # A text, and its colour.
Lanes = dict[str, Sequence[tuple[float, float, str, str]]]  # Each start, length, text and colour.


def _row(axes: Axes, y: float, name: str, cells: Sequence[Cell], first: int = 0) -> None:
    axes.text(-0.1, y + 0.35, name, ha="right", va="center")
    for x, (text, colour) in enumerate(cells, first):
        box(axes, x, y, (0.92, 0.7), text, colour)


def _accepted(draft: Sequence[object], drawn: Sequence[object]) -> int:
    return next((i for i, token in enumerate(draft) if token != drawn[i]), len(draft))


def verifying_step(newest: str, draft: Sequence[str], drawn: Sequence[str]) -> None:
    count = _accepted(draft, drawn)
    axes = canvas(len(drawn), 4.1, f"One forward pass, which yields {count + 1} tokens", 2.9)
    _row(axes, 0.3, "goes in", [(newest, BLUE), *((token, AMBER) for token in draft)])
    axes.text(0.46, 0.2, "the newest token", ha="center", size=9, color=BLUE)
    axes.text(1 + len(draft) / 2, 0.2, "the draft", ha="center", size=9, color=AMBER)
    _row(axes, 2, "is drawn", [(x, GREEN if i <= count else GREY) for i, x in enumerate(drawn)])
    for x in range(len(drawn)):
        arrow(axes, (x + 0.3, 1), (x + 0.3, 2))
        if x <= count and x < len(draft):
            colour, word = (GREEN, "same") if x < count else (RED, "differs")
            axes.plot([x + 0.7, x + 1.15], [2, 1], color=colour, linestyle="--")
            axes.text(x + 0.88, 1.5, word, ha="right", size=9, color=colour)
        verdict = "accepted" if x < count else "the target's own" if x == count else "thrown away"
        axes.text(x + 0.46, 3.1, verdict, ha="center", size=9, color=GREEN if x <= count else GREY)
    axes.set_ylim(3.3, -0.1)


def acceptance_rule(names: Sequence[str], p: HostArray, q: HostArray) -> None:
    both, (left, right) = np.minimum(p, q), panels(2, 2.8, sharey=True)
    for axes, whole, title, rest, colour in [
        (left, q, "The proposer's q", "rejected", RED),
        (right, p, "The target's p", "drawn from the residual", AMBER),
    ]:
        axes.bar(names, both, 0.6, color=GREEN, label="accepted: min(p, q)")
        axes.bar(names, whole - both, 0.6, bottom=both, color=colour, label=rest)
        axes.set(title=title, ylim=(0, 1.45 * max(*p, *q)))
        axes.legend(loc="upper center")
    left.set_ylabel("probability")


def rollback() -> None:
    axes = canvas(9, 3.3, "A request's slots in the KV cache", 2.5)
    old, free = [("", BLUE)] * 3, ("", "0.8")
    drafted = [("newest", BLUE), ("right", GREEN), ("right", GREEN), ("wrong", RED), ("stale", RED)]
    _row(axes, 0.4, "before", [*old, *[free] * 6])
    _row(axes, 1.4, "after verifying", [*old, *drafted, free])
    _row(axes, 2.4, "in the next step", [*old, *old, ("newest", BLUE), *[("draft", AMBER)] * 2])
    for x, y in [(3, 0.4), (6, 1.4)]:
        axes.plot([x - 0.04] * 2, [y - 0.1, y + 0.8], color="black", linewidth=2)
        axes.text(x - 0.1, y - 0.08, "computed, up to here", ha="right", size=9)


def lookup(words: Sequence[str], start: int, size: int, count: int) -> None:
    """The last `size` words also occur at `start`."""
    axes = canvas(len(words) + count, 2.6, "", 1.9)
    colours = ["0.7"] * (len(words) - size) + [BLUE] * size
    colours[start : start + size + count] = [BLUE] * size + [AMBER] * count
    _row(axes, 0.9, "", list(zip(words, colours, strict=True)))
    draft = words[start + size : start + size + count]
    _row(axes, 0.9, "", [(word, GREEN) for word in draft], len(words))
    for y, edge, source, target, text, colour in [
        (0.4, 0.9, len(words) - size / 2, start + size / 2, "1. find the ending earlier on", BLUE),
        (
            2.1,
            1.6,
            start + size + count / 2,
            len(words) + count / 2,
            "2. copy what follows",
            GREEN,
        ),
    ]:
        axes.plot([source, source, target], [edge, y, y], color=colour, linewidth=1.5)
        arrow(axes, (target, y), (target, edge), colour)
        place = y - 0.12 if y < 1 else y + 0.35
        axes.text((source + target) / 2, place, text, ha="center", color=colour)


def _timeline(title: str, lanes: Lanes) -> None:
    width = max(start + size for lane in lanes.values() for start, size, _, _ in lane)
    axes = canvas(width, len(lanes), title, 0.7 + 0.55 * len(lanes))
    for y, (name, lane) in enumerate(lanes.items()):
        axes.text(-width / 100, y + 0.45, name, ha="right", va="center")
        for start, size, text, colour in lane:
            box(axes, start, y + 0.1, (size, 0.7), text, colour, font=8)


def switching() -> None:
    host = [(0.2, "plan", BLUE), (4.2, "plan", BLUE), (12, "draft", AMBER), (18, "draft", AMBER)]
    host += [(24, "plan", BLUE), (26, "plan", BLUE)]
    device = [(start, 4.0, "plain", BLUE) for start in (0, 4, 8, 25.6, 29.6)]
    device += [(start, 4.4, "verifying", GREEN) for start in (13.6, 19.6)]
    gaps = [(start, 1.6, "bubble", RED) for start in (12, 18, 24)]
    lanes: Lanes = {"host": [(x, 1.6, text, colour) for x, text, colour in host]}
    lanes["device"] = device + gaps
    _timeline("Plain steps overlap with the host's work. Verifying steps cannot", lanes)


def drafting() -> None:
    steps = [(8 + 3 * index, 3.0, f"token {index + 1}", AMBER) for index in range(4)]
    lanes: Lanes = {
        "host": [(0, 10, "queue all of the draft model's steps", BLUE), (20, 2, "send", BLUE)],
        "draft model": [(1, 7, "catch up, if it is behind", PINK), *steps],
        "target": [(22.0, 11.0, "one verifying step: 1 to 5 tokens", GREEN)],
    }
    _timeline("One round with a draft model", lanes)
