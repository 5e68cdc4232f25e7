"""Notebook 17."""

EXERCISES = [
    ("tokens[computed:]", "tokens", "Skip what is cached"),
    ("range(computed, len(tokens))", "range(len(tokens) - computed)", "its own text"),
    ("len(ids) - 1", "len(tokens) - 1", "the whole batch"),
    ("while waiting", "if waiting", "stands empty"),
    ("running[:] =", "running =", "still there"),
    (" - arrival <=", " <=", "from the arrival"),
    ("all(each <= gap for each in gaps)", "sum(gaps) <= gap * len(gaps)", "One long gap"),
]

PROMOTIONS = []
