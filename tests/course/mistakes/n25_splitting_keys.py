"""Notebook 25."""

EXERCISES = [
    ("expf(scratch[3 * part] - largest)", "1", "its own maximum"),
    ("!= gridDim.x - 1", "!= gridDim.x", "count from before"),
    ("atomicAdd(arrived, 1) !=", "blockIdx.x !=", "count itself"),
    ("    __threadfence();\n    if (atomicAdd", "    if (atomicAdd", "seen before"),
    ("*arrived = 0;", "", "back to 0"),
    ("while chances", "if chances", "second winner"),
    ("].sum() >= top_p", "].sum() > top_p", "reached exactly"),
    ("np.exp(m1 - np.maximum(m1, m2)), np.exp(m2 - np.maximum(m1, m2))", "1, 1", "maxima"),
]

PROMOTIONS = []
