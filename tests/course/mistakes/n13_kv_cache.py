"""Notebook 13."""

EXERCISES = [
    (
        "keys[start:end], values[start:end]",
        "keys[: len(qkv)], values[: len(qkv)]",
        "after the old",
    ),
    ("keys[:end], values[:end]", "keys, values", "filled rows only"),
    ("keys[:end], values[:end]", "keys[start:end], values[start:end]", "only each other"),
    ("range(computed, len(tokens))", "range(len(ids))", "start of the text"),
    ("[len(ids) - 1]", "[len(tokens) - 1]", "within this pass"),
    ("head_dim * 2", "head_dim", "factor of 2"),
    ("config.kv_heads", "config.heads", "kv_heads heads"),
    ("max(0, min(fits, config.max_positions))", "fits", "between 0 and"),
]

PROMOTIONS = []
