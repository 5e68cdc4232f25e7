"""Drawings of decode attention: how its keys are split, and who shares them."""

from tinyvllm.course.figures.diagrams import arrow, box, canvas
from tinyvllm.course.figures.plots import AMBER, BLUE, GREEN, GREY, PINK, RED


def flash_decoding(parts: int = 4) -> None:
    axes = canvas(100, 40, "Flash-Decoding, for one head of one request", 3.4)
    width = 84 / parts
    box(axes, 51, 0.5, (14, 4), "the query", PINK)
    for part in range(parts):
        left, middle = 16 + part * width + 0.5, 16 + (part + 0.5) * width
        arrow(axes, (58, 4.5), (middle, 9))
        box(axes, left, 9, (width - 1, 7), f"partition {part}\nkeys and values", BLUE)
        arrow(axes, (middle, 16), (middle, 19))
        box(axes, left + 1, 19, (width - 3, 4.5), "largest, total, sums", AMBER, 8)
        arrow(axes, (middle, 23.5), (58 + 6 * (part - (parts - 1) / 2), 29))
    box(axes, 40, 29, (36, 4.5), "rescale to one maximum, add, divide", GREEN)
    arrow(axes, (58, 33.5), (58, 36))
    box(axes, 51, 36, (14, 4), "the output", PINK)
    labels = {12.5: "launch 1:\na thread block each", 21.2: "partial results", 31.2: "launch 2"}
    for y, label in labels.items():
        axes.text(15, y, label, ha="right", va="center", size=9, color=GREY)


def gqa_packing(group: int = 4) -> None:
    axes = canvas(100, 21, "One load of 16 keys serves every query head of the group", 2.9)
    for left, width, name in [(8, 32, "query head"), (72, 22, "scores of head")]:
        for head in range(group):
            box(axes, left, 1 + 2 * head, (width, 2), f"{name} {head}", AMBER, 8)
        box(axes, left, 1 + 2 * group, (width, 9), f"{16 - group} rows unused", GREY)
    box(axes, 46, 1, (20, 17), "16 keys of\ntheir KV head,\na column each", BLUE)
    for x, sign in [(43, "×"), (69, "=")]:
        axes.text(x, 9.5, sign, ha="center", va="center", size=14)
    for x, shape in [(24, "A: 16 × 64"), (56, "B: 64 × 16"), (83, "C: 16 × 16")]:
        axes.text(x, 20.2, shape, ha="center", color=GREY)


def permuted_reduction() -> None:
    """Which of four lanes supplies each of a key's first 32 numbers, and to which of two mma."""
    axes = canvas(32, 5.6, "Which lane supplies each number of a key, and to which mma", 2.7)
    # Each row's numbers go out in runs, and each run has a lane and an mma.
    rows = {
        "As the layout names them: four 4-byte loads a lane": [(n % 4, n // 8) for n in range(16)],
        "Permuted: one 16-byte load a lane": [(n // 2, n % 2) for n in range(8)],
    }
    for y, (name, runs) in zip((0.8, 3.4), rows.items(), strict=True):
        axes.text(0, y - 0.2, name, weight="bold", size=9)
        width = 32 // len(runs)
        for run, (lane, mma) in enumerate(runs):
            text, colour = f"lane {lane}\nmma {mma}", (BLUE, AMBER, GREEN, PINK)[lane]
            box(axes, run * width, y, (width, 1.2), text, colour, 8)
        for number in range(32):
            axes.text(number + 0.5, y + 1.6, str(number), ha="center", size=7, color=GREY)


def prefix_tree() -> None:
    """Eight requests, as paths through the texts that they begin with."""
    axes = canvas(100, 9.2, "Block tables form a tree. Each request is a path from the left", 3.4)
    box(axes, 0, 0.1, (22, 6.8), "a system prompt\nup to key 512\n7 requests", BLUE)
    box(axes, 23, 0.1, (52, 4.8), "a document\nup to key 2,048\n5 requests", GREEN)
    for y, request in enumerate([0, 2, 3, 5, 7, 1, 6, 4]):
        left, width = (76, 12) if y < 5 else (23, 20) if y < 7 else (0, 34)
        box(axes, left, y + 0.1, (width + request, 0.8), f"request {request}", AMBER, 8)
    axes.text(100, 8.8, "keys →", ha="right", color=GREY)


def grouping(prefixes: str = "ABA-BAABAB") -> None:
    """A letter for the prefix that each row has chosen, and a dash for none."""
    colours, count = {"A": BLUE, "B": GREEN, "-": GREY}, len(prefixes)
    axes = canvas(count + 2, 5.4, "The rows stay where they are. A tile is a run of `order`", 2.7)
    order = sorted(range(count), key=lambda row: prefixes.index(prefixes[row]))
    for place, row in enumerate(order):
        colour, name = colours[prefixes[row]], prefixes[row].replace("-", "none")
        box(axes, 2 + row, 0.2, (0.9, 1.2), f"row {row}\n{name}", colour, 8)
        box(axes, 2 + place, 3.4, (0.9, 0.9), str(row), colour)
        arrow(axes, (2.45 + row, 1.4), (2.45 + place, 3.4), colour)
    for tile, name in enumerate("AB"):
        first, rows = order.index(prefixes.index(name)), prefixes.count(name)
        label = f"tile {tile}: {rows} rows, from place {first}"
        axes.text(2 + first + rows / 2, 4.9, label, ha="center", color=colours[name])
    for y, name in [(0.8, "chosen prefix"), (3.85, "order")]:
        axes.text(1.8, y, name, ha="right", va="center")


def suffix_views() -> None:
    """Where two neighbours' block tables begin, as split_attention is told."""
    axes = canvas(10, 4.6, "Both rows skip one KV block, and then attend to their suffixes", 2.5)
    rows = {"in a group": (2, 4, 2), "in none": (3, 0, 5)}
    for y, (name, (left, shared, own)) in zip((0.9, 3.2), rows.items(), strict=True):
        axes.text(1.7, y + 0.45, name, ha="right", va="center")
        for entry in range(shared + own):
            text, colour = ("prefix", BLUE) if entry < shared else ("suffix", AMBER)
            box(axes, left + entry, y, (0.94, 0.9), text, colour)
        start = left + shared - 1
        if not shared:
            box(axes, start, y, (0.94, 0.9), "not its\nown", GREY, 8)
        arrow(axes, (start, y - 0.7), (start, y), RED)
        axes.text(start + 0.1, y - 0.4, "suffix_starts[row]", color=RED, size=9)
        axes.text(start + 0.47, y + 1.25, "skipped", ha="center", color=GREY, size=9)
