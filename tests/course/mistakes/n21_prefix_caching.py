"""Notebook 21."""

EXERCISES = [
    ("hash((previous, ", "hash((0, ", "different beginnings"),
    ("len(tokens) + 1,", "len(tokens) + block_size,", "Only full ones"),
    ("tuple(tokens[", "sum(tokens[", "another order"),
    ("break", "continue", "first miss"),
    ("(length - 1) //", "length //", "At least one token"),
    ("min(idle,", "min(sorted(idle),", "idle the longest"),
    ("min(idle,", "max(idle,", "reused least"),
]

PROMOTIONS = []
