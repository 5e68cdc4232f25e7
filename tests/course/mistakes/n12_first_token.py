"""Notebook 12."""

EXERCISES = [
    ("add(stream, scratch)", "", "has not changed"),
    ("frequencies, heads + kv_heads", "frequencies, 0", "not been applied"),
    ("frequencies, heads + kv_heads", "frequencies, heads", "keys are not"),
    (
        "frequencies, heads + kv_heads",
        "frequencies, heads + 2 * kv_heads",
        "values are rotated",
    ),
    (
        "add(stream,",
        "rmsnorm(stream, stream, weights.attention_norm, 0); add(stream,",
        "in place",
    ),
    ("best = -INFINITY", "best = 0.0f", "Every logit here is negative"),
    ("token < vocab;", "token < vocab / blockDim.x * blockDim.x;", "at the very end"),
    ("> best", ">= best", "first of them must win"),
    ("- largest - logf(total)", "- logf(total)", "not off the token's logit"),
    (
        "row[tokens[blockIdx.x]] - largest - logf(total)",
        "expf(row[tokens[blockIdx.x]] - largest) / total",
        "That is the probability",
    ),
    (
        "row[tokens[blockIdx.x]] - largest - logf(total)",
        "logf(expf(row[tokens[blockIdx.x]] - largest) / total)",
        "not finite",
    ),
]

PROMOTIONS = []
