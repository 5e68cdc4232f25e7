"""Notebook 08."""

EXERCISES = [
    ("left = pair, right = pair + pairs", "left = 2 * pair, right = left + 1", "other pairing"),
    ("angle = positions", "angle = -positions", "wrong way"),
    ("positions[token]", "token", "row in this launch"),
    ("= first * sinf", "= vector[pair] * sinf", "Read both"),
    ("head >= rotated", "head >= heads", "must be left alone"),
    (
        "np.concatenate([by_head[:, 0::2], by_head[:, 1::2]], axis=1)",
        "np.stack(np.split(by_head, 2, axis=1), axis=2)",
        "other direction",
    ),
    ("reshape(-1, head_dim,", "reshape(1, -1,", "within each head"),
]

PROMOTIONS = []
