"""Notebook 05."""

EXERCISES = [
    ("row = ids[token]", "row = token", "row ids[token]"),
    ("chunk += blockDim.x", "chunk += chunks", "end of every row"),
    ("i < width; i += blockDim.x", "i < width / 64 * 64; i += 64", "end of every row"),
    (
        "i = threadIdx.x; i < width; i += blockDim.x",
        "i = threadIdx.x * 32; i < min(width, threadIdx.x * 32 + 32); ++i",
        "Neighbouring threads",
    ),
    ("place = positions[token]", "place = token", "positions[token]"),
    (" + other.at[i]", "", "has not been added"),
]

PROMOTIONS = []
