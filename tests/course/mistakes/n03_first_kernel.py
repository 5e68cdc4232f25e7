"""Notebook 03."""

EXERCISES = [
    ("x[i] + update[i]", "update[i]", "overwritten"),
    ("x[i] = x[i] +", "x[i] +", "has not changed"),
    ("(int64_t)blockIdx.x * blockDim.x + ", "", "Use blockIdx.x"),
    ("if (i < count) x", "x", "out of bounds"),
    ("int i = blockIdx.x * blockDim.x", "int i = blockIdx.x * gridDim.x", "No thread has"),
    ("if (i < count) x[i]", "if (i == 0) for (; i < count; ++i) x[i]", "more than its share"),
    ("i % width", "i / width % width", "goes by the column"),
]

PROMOTIONS = []
