"""Notebook 01."""

EXERCISES = [
    ("data = content[8 + length :]", "data = content", "from the end of the header"),
    ("data = content[8 + length :]", "data = content[length:]", "8 bytes early"),
    ("[begin:end], bfloat16)", "[begin:end], np.float16)", "read as float16"),
    ('.reshape(entry["shape"])', "", "still flat"),
    ('content[:8], "little"', 'content[:8], "big"', "little-endian"),
    ("0 if config.tied_head else table", "table", "not stored again"),
    ("0 if config.tied_head else table", "0", "not tied"),
    ("config.heads + config.kv_heads", "2 * config.heads", "k_proj and v_proj"),
    ("row * row_bytes", "row * row_bytes // 2", "a bf16 has two"),
    ("file.read(row_bytes)", "file.read()[:row_bytes]", "Use file.seek"),
]

PROMOTIONS = []
