"""Notebook 18."""

EXERCISES = [
    ("sum * shrink", "sum", "values' sum is not"),
    ("total * shrink", "total", "the total is not"),
    ("shrink = expf(largest - raised)", "shrink = 1", "Neither sum"),
    ("largest = -INFINITY", "largest = 0.0f", "start it at -INFINITY"),
    ("expf(score - raised)", "expf(scores[row * keys + key] - raised)", "more than once"),
    ("max(largest, s.max())", "s.max()", "never fall"),
    ("np.exp(a[0] - largest), np.exp(b[0] - largest)", "1, 1", "different maxima"),
    ("largest == -np.inf", "False", "-inf less -inf"),
]

PROMOTIONS = []
