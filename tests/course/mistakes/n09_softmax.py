"""Notebook 09."""

EXERCISES = [
    ("keys - queries + query + 1", "keys", "Nothing is masked"),
    (
        "key < visible; key += blockDim.x) total",
        "key < keys; key += blockDim.x) total",
        "counts",
    ),
    ("total : 0.0f", "total : row[key]", "must become 0"),
    ("+ query + 1", "+ query", "its own key"),
    ("keys - queries + query + 1", "query + 1", "the last tokens"),
    ("largest = block_max(largest)", "largest = 0.0f", "overflowed"),
    ("largest = -INFINITY", "largest = 0.0f", "all scores are negative"),
    ("query + 1 - window", "query - window", "one too wide"),
    ("max(0, query + 1 - window)", "0", "still seen"),
]

PROMOTIONS = []
