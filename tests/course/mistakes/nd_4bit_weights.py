"""Appendix D."""

EXERCISES = [
    ("[0, 2, 4, 6, 1, 3, 5, 7].index(n % 8)", "(n % 8)", "outputs are shuffled"),
    (".index(n % 8)", "[n % 8]", "its inverse"),
    (
        "n // 8]) >> shift & 15\n    return",
        "n // 8]) >> n % 8 * 4 & 15\n    return",
        "shuffled too",
    ),
    ("k // (len(qweight) // len(scales))", "k // 32 % len(scales)", "groups of 64"),
    ("min(group.min(), 0)", "group.min()", "leaves out zero"),
    ("max(group.max(), 0)", "group.max()", "leaves out zero"),
    ("codes.astype(np.float32) - zero", "codes - zero", "wrapped round"),
    ("extremes / -8", "abs(extremes) / 8", "must be negative"),
    ("extremes / -8", "extremes / 8", "belongs at level -8"),
    ("[:, None]) + 8).clip(0, 15)", "[:, None]) + 8)", "cannot hold 16"),
    ("extremes / -8, 1)", "extremes / -8, np.nan)", "row of zeros"),
]

PROMOTIONS = [
    ("loading/int4.py", "0::2] | codes[:, 1::2]", "1::2] | codes[:, 0::2]", "lowest nibble"),
    ("loading/int4.py", "codes -= 8 if", "codes -= 0 if", "not been subtracted"),
    ("loading/int4.py", "span / 15", "span / 16", "15 gaps"),
    ("loading/int4.py", "span / 15, 1)", "span / 15, 0)", "group of zeros"),
    ("loading/int4.py", "np.minimum(groups.min(-1), 0)", "groups.min(-1)", "scales"),
    ("loading/int4.py", "None]).clip(0, 15)", "None])", "nearest level"),
    ("loading/int4.py", "scales.astype(np.float32)  #", "span / 15 + 1e-30  #", "nearest level"),
    ("loading/int4_formats.py", "if not is_v2", "if False", "less 1"),
    ("loading/int4_formats.py", "2, 4, 6, 1, 3, 5, 7]", "4, 1, 5, 2, 6, 3, 7]", "AWQ, with"),
    ("loading/int4_formats.py", ".T.copy().view(np.int32)", ".T.view(np.int32)", "row-major"),
]

ALSO_RIGHT = [
    ("[0, 2, 4, 6, 1, 3, 5, 7].index(n % 8)", "(n % 8 // 2 + n % 2 * 4)"),
    ("codes.astype(np.float32) - zero", "codes.astype(int) - int(zero)"),
    ("codes.astype(np.uint8), scales", "codes, scales[:, None]"),
]
