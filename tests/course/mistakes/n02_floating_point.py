"""Notebook 02."""

EXERCISES = [
    ("(-1) ** sign * (1 +", "(1 +", "sign bit has been ignored"),
    ("(exponent - 127)", "exponent", "127 more"),
    ("bits >> 7 & 0xFF", "bits >> 7", "Mask it off"),
    ("(1 + mantissa / 128)", "(mantissa / 128)", "leading 1 is not stored"),
    ("exponent == 0", "False", "no leading 1"),
    (
        "np.float32(0)\n    for x, y in zip(a, b, strict=True):\n"
        "        total += np.float32(x) * np.float32(y)",
        "sum(a[1:] * b[1:], a[0] * b[0])",
        "running total is a bf16",
    ),
    ("np.float32(x) * np.float32(y)", "np.float32(x * y)", "each product is rounded"),
    (" + under_half + last_kept", "", "towards zero"),
    ("+ last_kept)", "+ 1)", "all gone up"),
    (" + last_kept)", ")", "all gone down"),
]

PROMOTIONS = []
