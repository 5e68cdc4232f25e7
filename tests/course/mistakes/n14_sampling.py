"""Notebook 14."""

EXERCISES = [
    ("- temperature * logf", "- 0 * logf", "plain argmax"),
    ("- temperature * logf", "+ temperature * logf", "minus the logarithm"),
    ("- temperature * logf", "- logf", "no effect"),
    ("best = -INFINITY", "best = 0.0f", "all be negative"),
    (" - temperature * logf", " / temperature - logf", "divide by 0"),
    ("- kept < top_p", "<= top_p", "past top_p is kept"),
    ("kept / kept.sum()", "kept", "add up to 1 again"),
    ("+ temperature * logf(min_p)", "+ logf(min_p)", "widens or narrows"),
    ("+ temperature * logf(min_p)", "* min_p", "difference of logits"),
]

PROMOTIONS = []
