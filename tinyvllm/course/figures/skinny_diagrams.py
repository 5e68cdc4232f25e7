"""The skinny GEMM, the weight formats that it reads, and the pass that drops rows."""

from matplotlib.axes import Axes

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, RED

_OTHER = "#bbbbbb"
_WARPS = BLUE, GREEN, AMBER, RED


def _label(axes: Axes, x: float, y: float, text: str, align: str = "center") -> None:
    axes.text(x, y, text, ha=align, va="center", fontsize=8.5)


def swapped_operands() -> None:
    """Three tokens in one mma, as its A and as its B."""
    axes = canvas(100, 40, "One mma, with three tokens", 3.5)
    for left, (a, b), used, text in [
        (0, ("", "8 rows of\nweights"), (8, 3), "tokens as A: 128 weights for each mma"),
        (55, ("16 rows of weights", ""), (3, 16), "weights as A: 256 weights for each mma"),
    ]:
        box(axes, left, 18, (24, 16), a, RED if a else _OTHER)
        box(axes, left + 26, 0.5, (12, 16), b, RED if b else _OTHER)
        box(axes, left + 26, 18, (12, 16), "", _OTHER)
        box(axes, left + 26, 18, (1.5 * used[0], used[1]), "C", GREEN)
        if a:
            box(axes, left + 26, 0.5, (4.5, 16), "x", BLUE)
        else:
            box(axes, left, 18, (24, 3), "x", BLUE)
        _label(axes, left + 12, 16, "A, 16 × 16")
        _label(axes, left + 25, 8, "B, 16 × 8", "right")
        _label(axes, left + 19, 37.5, text)


def split_k() -> None:
    """Four warps take a tile's steps in turn."""
    axes = canvas(100, 36, "Split-K: the warps of a thread block share one tile of rows", 3.2)
    for step in range(8):
        box(axes, 9 * step, 4, (9, 4), "", _WARPS[step % 4])
        box(axes, 9 * step, 13, (9, 12), f"warp {step % 4}", _WARPS[step % 4], 8)
    _label(axes, 0, 2, "x: every warp reads other columns of it", "left")
    _label(axes, 0, 11, "16 rows of the weights, one step after another", "left")
    arrow(axes, (73, 19), (78, 19))
    for warp, colour in enumerate(_WARPS):
        box(axes, 79 + warp, 10 + 2 * warp, (6, 12), "", colour)
    _label(axes, 83, 32, "a C for each warp,\nin shared memory")
    arrow(axes, (89, 19), (93, 19))
    box(axes, 93.5, 13, (6, 12), "sum", GREY, 8)


def format_and_epilogue() -> None:
    axes = canvas(100, 30, "One kernel, and two parts that a template lets us exchange", 2.7)
    for row, (weights, epilogue) in enumerate(
        [
            ("Bf16Weights", "Plain, Add"),
            ("Int4Weights (Db)", "Gate, Logits"),
            ("Fp8Weights (Eb)", "Qkv (25d)"),
        ]
    ):
        box(axes, 0, 4 + 8 * row, (20, 6), weights, RED)
        box(axes, 80, 4 + 8 * row, (20, 6), epilogue, GREEN)
    box(axes, 36, 4, (28, 22), "skinny_gemm\n\nRMSNorm, mma,\nand the sum over warps", BLUE)
    for left, text in [(20, "fetch, unpack"), (64, "rows, store")]:
        arrow(axes, (left + 1, 15), (left + 15, 15))
        _label(axes, left + 8, 12.5, text)
    _label(axes, 10, 1.5, "a weight format")
    _label(axes, 90, 1.5, "an epilogue")


def pruned_rows() -> None:
    """The last layer of a prompt of six tokens, before and after the pass."""
    axes = canvas(100, 44, "Which rows of the last layer reach the logits", 3.8)
    for top, order, full in [
        (4, ["QKV", "attention", "output", "MLP", "pick rows", "LM head"], 4),
        (27, ["QKV", "attention", "pick rows", "output", "MLP", "LM head"], 2),
    ]:
        _label(axes, 0, top + 7, "before" if full == 4 else "after", "left")
        for column, name in enumerate(order):
            left = 11 + 15 * column
            _label(axes, left + 6, top - 2, name)
            for row in range(6) if column < full else [5]:
                colour = BLUE if row == 5 or column == 0 else _OTHER
                box(axes, left, top + 2.5 * row, (12, 2.5), "", colour)
            for row in {0: range(6), 5: []}.get(column, [5]):
                arrow(axes, (left + 12, top + 2.5 * row + 1.25), (left + 15, top + 13.75))


def magic_number() -> None:
    """A 4-bit code, put in the mantissa of the bf16 number 128."""
    axes = canvas(100, 30, "The code 5 becomes the bf16 number 133, with one OR", 2.6)
    for left, bits, name in [(20, 1, "sign"), (24, 8, "exponent"), (56, 7, "mantissa")]:
        _label(axes, left + 2 * bits, 2, name)
    for row, (name, value, meaning) in enumerate(
        [("0x4300", 0x4300, "128"), ("the code", 5, "5"), ("their OR", 0x4305, "128 + 5")]
    ):
        top = 5 + 8 * row
        _label(axes, 18, top + 3, name, "right")
        _label(axes, 86, top + 3, meaning, "left")
        for place, bit in enumerate(f"{value:016b}"):
            if row != 1 or place >= 12:
                colour = RED if row and place >= 12 else BLUE if 0 < place < 9 else _OTHER
                box(axes, 20 + 4 * place, top, (4, 6), bit, colour)


def repacked() -> None:
    """The order of the codes in a word, and of the words in a step."""
    axes = canvas(100, 44, "Repacking", 3.8)
    for top, name, order in [
        (4, "checkpoint", list(range(8))),
        (11, "repacked", [0, 2, 4, 6, 1, 3, 5, 7]),
    ]:
        _label(axes, 14, top + 2.5, name, "right")
        for place, code in enumerate(order):
            box(axes, 16 + 10 * place, top, (10, 5), str(code), _WARPS[code // 2])
    _label(
        axes,
        16,
        1.5,
        "The 8 codes of a word, from its lowest bits. A colour is one bf16 pair.",
        "left",
    )
    for top, name, order in [
        (26, "checkpoint", list(range(16))),
        (33, "repacked", [4 * i + lane for lane in range(4) for i in range(4)]),
    ]:
        _label(axes, 14, top + 2.5, name, "right")
        for place, word in enumerate(order):
            box(axes, 16 + 5 * place, top, (5, 5), str(word), _WARPS[word // 4])
    _label(
        axes, 16, 23.5, "The 16 words of a row's step. A colour is 32 neighbouring inputs.", "left"
    )
    for lane in range(4):
        _label(axes, 26 + 20 * lane, 41, f"lane {lane}'s 16 bytes")


def fp8_to_bf16() -> None:
    """E4M3's 1.5 times 2 cubed, moved into a bf16."""
    axes = canvas(100, 30, "From E4M3's −12 to bf16's", 2.6)
    for row, (name, fields, meaning) in enumerate(
        [
            ("E4M3", ("1", "    1010", "100    "), "−1.5 × 2^(10 − 7)"),
            ("moved", ("1", "00001010", "1000000"), "−1.5 × 2^(10 − 127)"),
            ("× 2^120", ("1", "10000010", "1000000"), "−1.5 × 2^(130 − 127)"),
        ]
    ):
        top, place = 5 + 8 * row, 0
        _label(axes, 10, top + 3, name, "right")
        _label(axes, 78, top + 3, meaning, "left")
        for bits, colour in zip(fields, (AMBER, BLUE, RED), strict=True):
            for bit in bits:
                if bit != " ":
                    box(axes, 12 + 4 * place, top, (4, 6), bit, colour)
                place += 1
    for middle, name in [(14, "sign"), (32, "exponent"), (62, "mantissa")]:
        _label(axes, middle, 2, name)


def scaled_product() -> None:
    """Scales along the rows of both operands come out of the sum."""
    axes = canvas(100, 44, "W8A8: both scales are applied after the sum", 3.6)
    box(axes, 6, 24, (36, 16), "x, in FP8", BLUE)
    box(axes, 1, 24, (3, 16), "", AMBER)
    box(axes, 46, 5, (30, 16), "weight.T, in FP8", RED)
    box(axes, 46, 1, (30, 2.5), "", AMBER)
    box(axes, 46, 24, (30, 16), "", GREEN)
    box(axes, 62, 31, (3, 3), "", GREY)
    arrow(axes, (42, 32.5), (62, 32.5))
    arrow(axes, (63.5, 21), (63.5, 31))
    _label(axes, 1, 42.5, "a scale for each token", "left")
    _label(axes, 78, 2.2, "a scale for each output", "left")
    _label(axes, 78, 32.5, "sum of FP8 products\n× its token's scale\n× its output's scale", "left")
