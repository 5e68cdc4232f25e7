"""Drawings of the FP8 KV cache."""

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY


def narrow_and_widen() -> None:
    axes = canvas(100, 30, "A chunk is narrowed once, and widened at every load", 3)
    for number in range(8):
        box(axes, 2.5 * number, 12, (2.5, 6), "", BLUE)
        box(axes, 36 + 1.25 * number, 12, (1.25, 6), "", AMBER)
    for x, text in [(10, "in qkv:\n8 bf16, 16 bytes"), (41, "in the cache:\n8 E4M3, 8 bytes")]:
        axes.text(x, 19.5, text, ha="center", va="top", size=9)
    arrow(axes, (20.5, 15), (35.5, 15))
    axes.text(28, 13.5, "fp8_write", ha="center", size=9, color=GREY)
    readers = {
        "an assignment": "the plain kernels:\nbf16x8",
        "load_once": "Flash-Decoding:\nbf16 fragments",
        "start_copy": "FlashAttention-2 and the\ncascade: a bf16 tile",
    }
    for y, (how, reader) in zip((1, 11, 21), readers.items(), strict=True):
        axes.plot([46.5, 54], [15, y + 4], color=GREY, linewidth=1.5)
        arrow(axes, (54, y + 4), (73.5, y + 4))
        axes.text(63.5, y + 2.8, how, ha="center", size=9, color=GREY)
        box(axes, 74, y, (26, 8), reader, GREEN)
