"""Notebook 26."""

EXERCISES = [
    ("if not request.finished", "if True", "Skip it"),
    ("request.tokens[-1] = token", "request.tokens.append(token)", "placeholder's place"),
    ("upload(x, np.array(numbers, np.float32))", "", "still reads the array"),
    ("scale_from[1, 4](out, x, factors)", "scale_by[1, 4](out, x, 1)", "kept the factor"),
    ("for batch in batches", "for batch in set(batches)", "padded often"),
]

PROMOTIONS = []
