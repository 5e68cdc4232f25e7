"""Notebook 23."""

EXERCISES = [
    ("* rsqrtf(warp_sum(squares) / (8 * chunks) + eps)", "", "scale has not been"),
    ("(8 * chunks) + eps", "chunks", "a chunk has eight"),
    (" + eps)", ")", "Add eps"),
    ("warp_sum(squares)", "squares", "warp_sum too"),
    ('action == "write" or ', "", "still be reading"),
    ("return index", "return len(steps) - 1", "still be reading"),
    (" * scales[blockIdx.x]", "", "scales have not"),
    ("(int8_t)", "(uint8_t)", "lost its sign"),
    ("8 * (i % 4)", "8 * (3 - i % 4)", "lowest byte"),
]

PROMOTIONS = []
