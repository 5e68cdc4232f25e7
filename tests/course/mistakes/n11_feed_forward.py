"""Notebook 11."""

EXERCISES = [
    ("gate = row[chunk], up =", "up = row[chunk], gate =", "swapped"),
    ("= g / (1.0f", "= 1.0f / (1.0f", "the sigmoid"),
    ("expf(-g)", "expf(g)", "sign inside"),
    ("g / (1.0f + expf(-g))", "g * expf(g) / (1.0f + expf(g))", "out of the numerator"),
    ("token * 2 * chunks", "token * chunks", "twice as long"),
    ("blockIdx.y * blockDim.x + ", "", "blockIdx.y says"),
    ("add(stream, scratch)", "linear(stream, gated, down_weight)", "replaced by the update"),
    ("add(stream,", "rmsnorm(stream, stream, norm, eps); add(stream,", "stream itself is lost"),
    ("linear(gate_up, scratch", "linear(gate_up, stream", "not its normalized copy"),
    ("stream[row + chunk] = sum;", "", "Store the sum"),
    (
        "squares += sum.at[i] * sum.at[i]",
        "squares += powf(stream[row + chunk].at[i], 2)",
        "before",
    ),
]

PROMOTIONS = []
