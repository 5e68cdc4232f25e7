"""Notebook 19."""

EXERCISES = [
    ("table[position / block_size]", "(position / block_size)", "has not been used"),
    ("] * block_size +", "] +", "multiplied by block_size"),
    ("(tokens + block_size - 1)", "(tokens + block_size)", "rounding up"),
    ("        return False", "        table += free\n        return False", "change nothing"),
    ("position + 1 - window", "position - window", "includes the token itself"),
    ("max(0, position + 1 - window)", "position + 1 - window", "past the start"),
]

PROMOTIONS = []
