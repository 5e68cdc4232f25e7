"""Notebook Db."""

EXERCISES = [
    ("0xc302c302", "0xc302", "both halves"),
    ("0xc302c302", "0xc300c300", "not the zero point"),
    ("0xc302c302", "0x43024302", "negative"),
    (
        "fma_pairs(biased, ONES, 0xc302c302)",
        "pack(low(biased) - 130, high(biased) - 130)",
        "no conversion",
    ),
    ("+ word / 4;", "+ word / 32;", "first group"),
    ("    int code =", "    uint32_t code =", "wraps round"),
    ("pack(first * piece.scale, second * piece.scale)", "pack(first, second)", "scale"),
    ("first * piece.scale, second", "second * piece.scale, first", "lower bits"),
]

FORMAT, UNPACKING = "kernels/gemm/int4_weights.cuh", "kernels/gemm/unpacking.py"

PROMOTIONS = [
    ("kernels/gemm/repack.cu", "16 * (n % 2)", "16 * (1 - n % 2)", "changed places"),
    (FORMAT, "i * GROUPS / CHUNKS", "0", "groups of 64"),
    (FORMAT, "SYMMETRIC ? 8", "true ? 8", "asymmetric"),
    (UNPACKING, "GEMV_TOKENS = 4", "GEMV_TOKENS = 0", "One token"),
]

ALSO_RIGHT = [("+ word / 4;", "+ (8 * word + n) / 32;")]
