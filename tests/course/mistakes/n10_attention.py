"""Notebook 10."""

EXERCISES = [
    (" * rsqrtf(head_dim)", "", "not been divided"),
    ("* rsqrtf(head_dim)", "/ head_dim", "and not by head_dim"),
    ("head / (heads / kv_heads)", "head % kv_heads", "dealt out in turn"),
    ("queries + query) * keys + key]", "keys + key) * queries + query]", "transposed"),
    ("key += blockDim.x", "key += keys", "more keys than threads"),
    ("np.sqrt(head_dim)", "np.sqrt(heads * head_dim)", "all the heads together"),
    ("head // (heads // kv_heads)", "head % kv_heads", "dealt out in turn"),
    ("same_text & np.tri", "np.tri", "texts before it"),
    (" & np.tri(len(text), dtype=bool)", "", "future is still in view"),
    ("len(text), dtype=bool)", "len(text), dtype=bool).T", "transposed"),
]

PROMOTIONS = []
