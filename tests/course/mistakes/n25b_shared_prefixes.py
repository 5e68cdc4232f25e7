"""Notebook 25b."""

GROUPS, PREFIX = "kernels/attention/prefix_groups.cu", "kernels/attention/shared_prefix.cu"

EXERCISES = [
    ("scores.max(axis=1, keepdims=True)", "0 * scores[:, :1]", "own `partial`"),
    ("np.exp(m1 - np.maximum(m1, m2)), np.exp(m2 - np.maximum(m1, m2))", "1, 1", "maxima"),
    (
        "np.maximum(m1, m2)), np.exp(m2 - np.maximum(m1, m2))",
        "m1), np.exp(m2 - m1)",
        "out of range",
    ),
    (
        "len({table[entry] for table in tables}) > 1",
        "tables[0][entry] != tables[-1][entry]",
        "in the middle",
    ),
    ("min(position for position in positions if position >= 0)", "min(positions)", "no say"),
    ("strict=True) if position >= 0]", "strict=True)]", "no say"),
    ("end = sum(len(set(column)) == 1 for column in columns)", "end = begin + 1", "jobs, and"),
    ("group[first : first + tile], begin", "group, begin", "1 to 3 requests"),
    (
        "yield from jobs_for(group, end)",
        "yield from (x for r in group for x in jobs_for([r], end))",
        "are enough",
    ),
    ("yield from jobs_for(group, end)", "pass", "entry 2 of request 0"),
    ("len(set(column)) == 1 for", "1 for", "do not agree"),
]

PROMOTIONS = [
    (GROUPS, "ours[last] == theirs[last]", "true", "two prompts alternate"),
    (GROUPS, "min(positions[row], positions[other])", "positions[row] + 32", "a plan for"),
    (GROUPS, "block_best(saving(keys, sharers), other)", "block_best(keys, other)", "short fam"),
    (GROUPS, "if (__syncthreads_or(differs)) keys = 0;", "", "differs at [0] alone"),
    (GROUPS, " && theirs.y == ours.y", "", "a race"),
    (GROUPS, "saving(ours.y, size) > 0", "ours.y > 0", "groups have 3 and 4"),
    (GROUPS, "if (cut < 0)", "if (false)", "a prefix each"),
    (GROUPS, " + cut / BLOCK_SIZE", "", "a prefix each"),
    (PREFIX, "tables + tile.w", "tables + 1", "a prefix each"),
    (PREFIX, "qkv_offset(members[own.row + 8 * r]", "qkv_offset(own.row", "a prefix each"),
    (PREFIX, "number += gridDim.z", "number += count", "more tiles than thread blocks"),
    (PREFIX, "__syncthreads();  //", "//", "a race"),
    (PREFIX, "softmax[r / 2][r % 2].total()", "softmax[0][r % 2].total()", "a prefix each"),
    (PREFIX, "count == 0 &&", "false &&", "wait_for_earlier_kernels"),
    (
        "attention/tensor_core.py",
        "self.cascade.plan(layout.decodes, len(layout.decodes.positions))",
        "pass",
        "a prefix each",
    ),
]

ALSO_RIGHT = [
    ("jobs_for(range(len(tables)), 0))", "jobs_for(range(len(tables))[::-1], 0))[::-1]"),
]
