"""Notebook 24."""

EXERCISES = [
    ("i % 2 * 8) * 16 + column + i / 2", "i / 2 * 8) * 16 + column + i % 2", "down first"),
    ("i / 2 * 8) * 8 + column + i % 2", "i % 2 * 8) * 8 + column + i / 2", "side by side"),
    ("right[0], right[1]", "right[0], right[0]", "lower half"),
    ("finish_copies();", "", "waited for"),
    ("stages[next % 2]", "stages[tile % 2]", "stages"),
    ("        sum += stages", "        finish_copies();\n        sum += stages", "overlaps"),
    ("= c[2]", "= c[1]", "same row"),
    ("1.0f), pack(1.0f, 1.0f)", "1.0f), 0", "Both of B's"),
]

PROMOTIONS = []
