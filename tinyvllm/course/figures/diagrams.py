"""Drawings of things that are not measurements: layouts, formats, the shape of the model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Rectangle

from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, PINK, RED, SKY, panels
from tinyvllm.device import HostArray

if TYPE_CHECKING:
    from tinyvllm.loading.config import ModelConfig


def canvas(width: float, height: float, title: str, inches: float) -> Axes:
    """Blank axes, with y running downwards."""
    (axes,) = panels(1, inches)
    axes.set(xlim=(0, width), ylim=(height, 0), title=title)
    axes.axis("off")
    return axes


def box(
    axes: Axes, x: float, y: float, size: tuple[float, float], text: str, colour: str, font: int = 9
) -> None:
    """`x` and `y` are its top left corner."""
    fill = to_rgba(colour, 0.25)
    axes.add_patch(Rectangle((x, y), *size, facecolor=fill, edgecolor=colour, clip_on=False))
    middle = x + size[0] / 2, y + size[1] / 2
    axes.text(*middle, text, ha="center", va="center", fontsize=font, parse_math=False)


def arrow(
    axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: str = GREY
) -> None:
    style = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0, "linewidth": 1.5}
    axes.annotate("", end, start, arrowprops=style, annotation_clip=False)


def llama(config: "ModelConfig") -> None:
    """The path of one token, and the tensors that it meets."""
    title = f"A Llama. Each token's hidden state is {config.hidden_size} numbers"
    axes = canvas(100, 36, title, 3.3)
    axes.add_patch(Rectangle((16.5, 0.5), 65, 35, fill=False, edgecolor=GREY, linestyle=":"))
    axes.text(18, 3, f"one layer, of {config.layers}", color=GREY)
    box(axes, 0, 5, (14.5, 8), "token id →\nembed_tokens", GREEN)
    box(axes, 84, 5, (15.5, 8), "norm, LM head\n→ logits", GREEN)
    arrow(axes, (14.5, 9), (84, 9))
    axes.text(62, 7.8, "residual stream", ha="center", color=GREY)
    blocks = [
        (18, "input_layernorm", "attention\nq_proj, k_proj,\nv_proj, o_proj", BLUE),
        (50, "post_attention_layernorm", "MLP\ngate_proj, up_proj,\ndown_proj", RED),
    ]
    for left, norm, body, colour in blocks:
        box(axes, left, 14, (25, 4.5), norm, AMBER)
        box(axes, left, 22, (25, 12), body, colour)
        arrow(axes, (left + 4, 9), (left + 4, 14))
        arrow(axes, (left + 4, 18.5), (left + 4, 22))
        axes.plot([left + 25, left + 28], [28, 28], color=GREY)
        arrow(axes, (left + 28, 28), (left + 28, 11))
        ring = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": GREY}
        axes.text(left + 28, 9, "+", ha="center", va="center", bbox=ring)


def strips(rows: Mapping[str, Sequence[tuple[str, float]]], title: str) -> None:
    """Each row is a run of labelled boxes, given as (label, width)."""
    width = max(sum(size for _, size in row) for row in rows.values())
    axes = canvas(width, len(rows), title, 0.5 + 0.55 * len(rows))
    for y, (name, row) in enumerate(rows.items()):
        axes.text(-width / 100, y + 0.45, name, ha="right", va="center")
        left = 0.0
        for index, (label, size) in enumerate(row):
            box(axes, left, y + 0.1, (size, 0.7), label, (BLUE, AMBER, GREEN)[index % 3])
            left += size


def bit_fields(formats: Mapping[str, tuple[str, int]], title: str) -> None:
    """Each format is its bits, and how many of them are the exponent."""
    width = max(len(bits) for bits, _ in formats.values())
    axes = canvas(width, len(formats) + 0.6, title, 0.8 + 0.45 * len(formats))
    for y, (name, (bits, exponent_bits)) in enumerate(formats.items()):
        axes.text(-0.4, y + 0.95, name, ha="right", va="center")
        for x, bit in enumerate(bits):
            colour = RED if x == 0 else GREEN if x <= exponent_bits else BLUE
            box(axes, x, y + 0.6, (1, 0.7), bit, colour)
    for centre, name, colour in [
        (0.5, "sign", RED),
        (5, "exponent", GREEN),
        (min(14, width - 3.5), "mantissa", BLUE),
    ]:
        axes.text(centre, 0.4, name, ha="center", color=colour)


def memories() -> None:
    axes = canvas(100, 32, "Two computers, each with its own memory", 2.8)
    for core in range(4):
        box(axes, 1 + 7 * core, 5, (6, 8), "core", AMBER)
    for row, column in np.ndindex(2, 11):
        box(axes, 52 + 4.3 * column, 4.5 + 4.5 * row, (3.8, 4), "SM", BLUE, font=7)
    axes.text(14.5, 3, "the host: a CPU", ha="center")
    axes.text(75, 3, "the device: a GPU", ha="center")
    box(axes, 1, 22, (27, 8), "host memory\nNumPy arrays", AMBER)
    box(axes, 52, 22, (47, 8), "global memory (HBM)\ndevice arrays", BLUE)
    axes.plot([14.5, 14.5], [13, 22], color=AMBER, linewidth=5, solid_capstyle="butt")
    axes.plot([75, 75], [13, 22], color=BLUE, linewidth=70, solid_capstyle="butt")
    arrow(axes, (28, 24.5), (52, 24.5))
    arrow(axes, (52, 27.5), (28, 27.5))
    axes.text(40, 23.3, "to_device", ha="center")
    axes.text(40, 30.8, "to_host", ha="center")
    axes.text(40, 19.5, "over PCIe:", ha="center", color=GREY)
    axes.text(82, 18, "bandwidth", color=BLUE)


def two_orders(rows: int, columns: int) -> None:
    """One run of memory, read as a row-major matrix and as a column-major one."""
    count, colours = rows * columns, (BLUE, RED, GREEN, PINK, SKY)
    axes = canvas(16, columns + 3, "The same memory, read in two ways", 3)
    axes.text(7.8 - count / 2, 0.8, "memory", ha="right", va="center")
    axes.text(2 + columns / 2, 2.4, f"NumPy sees {rows} × {columns}", ha="center")
    axes.text(11 + rows / 2, 2.4, f"cuBLAS sees {columns} × {rows}", ha="center")
    for index in range(count):
        row, column = divmod(index, columns)
        for x, y in [
            (8 - count / 2 + index, 0.3),
            (2 + column, 2.8 + row),
            (11 + row, 2.8 + column),
        ]:
            box(axes, x, y, (1, 1), str(index + 1), colours[row])


def clocks(pairs: Mapping[str, tuple[HostArray, HostArray]]) -> None:
    """A query and a key in the plane, for each title."""
    for axes, (title, vectors) in zip(panels(len(pairs), 3), pairs.items(), strict=True):
        turn = np.linspace(0, 2 * np.pi, 100)
        axes.plot(np.cos(turn), np.sin(turn), color=GREY, linewidth=0.5)
        for name, vector, colour in zip("qk", vectors, (BLUE, RED), strict=True):
            arrow(axes, (0, 0), tuple(vector), colour)
            axes.text(
                1.17 * vector[0], 1.17 * vector[1], name, color=colour, ha="center", va="center"
            )
        axes.set(xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal")
        axes.set_title(f"{title}\nq · k = {vectors[0] @ vectors[1]:.3f}", loc="center")
        axes.axis("off")


def tiles(count: int = 4, row: int = 1, column: int = 2) -> None:
    """The tiles of x and of the weights that one tile of the output needs."""
    axes = canvas(3 * count + 4, count + 1.8, "One block computes one tile of the output", 3)
    names = [("out", "tokens × outputs"), ("x", "tokens × inputs"), ("weight", "outputs × inputs")]
    for which, (name, shape) in enumerate(names):
        left = which * (count + 2)
        axes.text(left + count / 2, 1.1, f"{name}\n{shape}", ha="center")
        for y, x in np.ndindex(count, count):
            is_used = [(y, x) == (row, column), y == row, y == column][which]
            label = f"step\n{x}" if is_used and which else ""
            box(
                axes,
                left + x,
                y + 1.4,
                (1, 1),
                label,
                [GREEN, BLUE, RED][which] if is_used else "0.8",
                8,
            )
    axes.text(count + 1, count / 2 + 1.4, "from", ha="center")
    axes.text(2 * count + 3, count / 2 + 1.4, "and", ha="center")


def paging(table: Sequence[int], tokens: int, block_size: int, num_blocks: int) -> None:
    """One request's positions, and the slots of the pool that hold them."""
    width = num_blocks * (block_size + 0.5)
    axes = canvas(
        width, 7, f"A request of {tokens} tokens, with the block table {list(table)}", 2.6
    )
    left = (width - len(table) * (block_size + 0.5)) / 2
    axes.text(left - 0.5, 1.3, "positions", ha="right", va="center")
    for block, offset in np.ndindex(num_blocks, block_size):
        x = block * (block_size + 0.5)
        box(axes, x + offset, 4.6, (1, 1.2), "", "0.8")
        if offset == 0:
            axes.text(x + block_size / 2, 6.6, f"KV block {block}", ha="center", fontsize=9)
    for position in range(tokens):
        index, offset = divmod(position, block_size)
        above, below = left + index * (block_size + 0.5), table[index] * (block_size + 0.5)
        for x, y in [(above, 0.7), (below, 4.6)]:
            box(axes, x + offset, y, (1, 1.2), str(position), (BLUE, RED, GREEN)[index % 3])
        if offset == 0:
            arrow(axes, (above + 1, 1.9), (below + 1, 4.6))


def side_by_side(titles: tuple[str, str], layers: Sequence[tuple[str | None, str]]) -> None:
    axes = canvas(100, len(layers) + 1, "", 0.38 * len(layers) + 0.4)
    for column, (title, colour) in enumerate(zip(titles, (BLUE, AMBER), strict=True)):
        axes.text(24 + 52 * column, 0.6, title, ha="center", fontsize=11)
        for row, names in enumerate(layers):
            if name := names[column]:
                box(axes, 52 * column, row + 1, (48, 0.8), name, colour)
