"""Notebook Eb."""

EXERCISES = [
    ("0x77807780", "0x7b807b80", "112"),
    (" | (spread & 0x00800080) << 8", "", "sign"),
    ("multiply_pairs(moved, 0x77807780)", "moved + 0x38003800", "leading 1"),
    ("np.abs(each).max", "each.max", "clipped"),
    ("* a * b.T", "* a * b", "applied to the tokens"),
    ("range(x_scales.shape[1])", "range(x.shape[1] // 128)", "short"),
    ("total += fp8_dot", "total = fp8_dot", "Add them up"),
    ("fp8_dot(x[:, columns], weight[:, columns])", "(x[:, columns] @ weight[:, columns].T)", "Now"),
]

FP8, QUANTIZE = "kernels/common/fp8.cuh", "kernels/gemm/quantize_rows.cu"

PROMOTIONS = [
    (FP8, "fminf(fabsf(x), 448.0f)", "fabsf(x)", "narrow_fp8"),
    (FP8, " + 0x78007800", "", "widen_fp8"),
    (QUANTIZE, "largest = 1e-20f", "largest = 0.0f", "row of zeros"),
    (QUANTIZE, "fabsf(high(pair))", "high(pair)", "the scales"),
    ("kernels/gemm/fp8_weights.cuh", "SCALES > 1", "false", "each block"),
]

ALSO_RIGHT = [("* a * b.T", "* (a @ b.T)")]
