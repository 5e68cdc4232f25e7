"""Notebook 16."""

EXERCISES = [
    ("if (positions[token] < 0) return;", "", "seat before"),
    ("i += blockDim.x", "i += width", "longer than the block"),
    (
        "i = threadIdx.x; i < width; i += blockDim.x",
        "i = 0; i < width; ++i",
        "the same element",
    ),
    ("[-1] * missing", "[0] * missing", "marked with -1"),
    (" - 1 - missing", " - 1", "last real token"),
    ("-lengths[index]", "lengths[index]", "shortest prompts"),
]

PROMOTIONS = []
