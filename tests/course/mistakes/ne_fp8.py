"""Appendix E."""

EXERCISES = [
    (
        "    sign, exponent,",
        "    return float(np.uint8(byte).view(e4m3))\n    sign, exponent,",
        "bits",
    ),
    ("values[:, own].astype(np.float32) @", "values.astype(np.float32)[:, own] @", "by blocks"),
    ("return sign * (1 +", "return (1 +", "sign bit has been ignored"),
    ("(exponent - 7)", "exponent", "7 more"),
    ("2.0**-6", "2.0**-7", "-6, not -7"),
    ("exponent == 0", "False", "no leading 1"),
    (" and mantissa == 7", "", "top exponent has numbers"),
    ("mantissa == 7", "False", "is NaN"),
    ("(inputs + 127) // 128", "inputs // 128", "was left out"),
    ("total += partial * scale", "total = (total + partial) * scale", "all later blocks"),
    ("np.ceil(", "np.floor(", "Rounded down"),
    ("np.ceil(", "np.rint(", "Always round up"),
    ("np.where(largest > 0, largest, 448)", "largest", "run of zeros"),
    (".astype(e4m3)", "", "dtype"),
]

PROMOTIONS = [
    ("loading/fp8.py", "np.float32) * scales", "np.float32) / scales", "over its largest"),
    ("loading/fp8.py", "np.abs(weight).max", "weight.max", "the scales"),
    ("loading/fp8.py", "E4M3_MAX, 1)", "E4M3_MAX, 0)", "row of zeros"),
    ("loading/fp8.py", "else BLOCK", "else -(-len(values) // len(scales))", "block scales"),
    ("loading/fp8.py", "[: len(values)]", "", "shape of the scales"),
]

ALSO_RIGHT = [
    ("(inputs + 127) // 128", "scales.shape[1]"),
    ("largest, 448) / 448)).astype(int)", "largest, 1) / 448))"),
]
