"""Notebook 04."""

EXERCISES = [
    ("in merges:", "in sorted(merges, reverse=True):", "use the result of another"),
    ("(merged[-1], token) == pair", 'merged[-1] + token == "".join(pair)', "just their sum"),
    ("held.decode()", 'held.decode(errors="replace")', "decoded by itself"),
    ("held += token", "held = token", "Bytes were dropped"),
    ('            held = b""\n', "", "came twice"),
    (" or stop.startswith(rest)", "", "could still grow"),
    ("rest.startswith(stop) or ", "", "Cut where"),
    ("range(len(text))", "reversed(range(len(text)))", "longest ending"),
]

PROMOTIONS = []
