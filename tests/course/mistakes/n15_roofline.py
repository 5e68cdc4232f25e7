"""Notebook 15."""

EXERCISES = [
    ("max(reading, multiplying)", "reading + multiplying", "at the same time"),
    ("max(reading, multiplying)", "min(reading, multiplying)", "longer decides"),
    ("2 * weights / bandwidth", "2 * weights * tokens / bandwidth", "read once"),
    ("max(reading, multiplying)", "max(reading, multiplying) / 2", "two bytes"),
    (
        "step()) for _ in range(count)]",
        "x) for x in [step() for _ in range(count)]]",
        "one buffer",
    ),
    ("launch <= last", "launch < last", "input and its output"),
    (" if first <= launch <= last", "", "never alive together"),
]

PROMOTIONS = []
