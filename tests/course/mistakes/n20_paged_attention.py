"""Notebook 20."""

EXERCISES = [
    (" * rsqrtf(HEAD_DIM)", "", "not been scaled"),
    ("head / GROUP", "head % KV_HEADS", "head / GROUP"),
    ("if (first + team < context) softmax", "softmax", "last key again"),
    ("min(first + team, context - 1)", "first + team", "out of bounds"),
    ("each[table]", "each[sorted(table)]", "table's order"),
    ("[:length] for", " for", "the result is wrong"),
    ("length % block_size == 0", "False", "Every block is full"),
    ("length % block_size == 0", "True", "needs a copy"),
    ("return list(table)", "return table", "list of its own"),
]

PROMOTIONS = []
