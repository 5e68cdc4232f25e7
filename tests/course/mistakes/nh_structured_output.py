"""Notebook H."""

KERNEL, GUIDE = "kernels/sampling/mask.cu", "sampling/guide.py"
MASKS, PACING = "sampling/masks.py", "engine/pacing.py"

EXERCISES = [
    ("if (!(table", "if ((table", "A set bit means"),
    (">> token % 64", ">> token % 32", "Only 32 bits"),
    ("state * words", "blockIdx.x * words", "not of its number"),
    ("token += blockDim.x", "token += vocab", "first blockDim.x tokens"),
    ("(vocab + 63) / 64", "vocab / 64", "vocab=65"),
    ("if (state < 0) return;", "", "states=[1, -1, 3, 0]"),
    ("    if reached is None:", "    if reached is None or reached in accepting:", "all be read"),
    ("token] = -INFINITY", "token] += -INFINITY", "nan"),
    ("if data and reached", "if data.strip() and reached", "b' ', should be"),
    ("data and reached is not None", "data and reached", "b' ', should be"),
    ("near = set(accepting)", "near = {min(accepting)}", "accepting={2, 4}"),
    ("if data and reached", "if reached", "no bytes is never allowed"),
    ("{eos} if state in accepting else set()", "set()", "EOS is allowed in"),
    ("min(left - 1, len(moves))", "min(left, len(moves))", "one of the `left`"),
    ("min(left - 1, len(moves))", "min(left - 2, len(moves))", "may be used"),
    ("min(left - 1, len(moves))", "left - 1", "never ends"),
    (" and left > 0", "", "left=0"),
]

PROMOTIONS = [
    (KERNEL, "fmaxf(row[token], -1e30f)", "row[token]", "the masks applied"),
    (KERNEL, "rows[blockIdx.x]", "blockIdx.x", "the masks applied"),
    (GUIDE, "same -= 1", "break", "list of allowed tokens"),
    (GUIDE, "(1 << self.vocab)", "(0)", "list of allowed tokens"),
    (GUIDE, "if not same or (", "if True or (", "began afresh"),
    (MASKS, "drawn[last[guide][0]]", "drawn[index]", "after rows for ['p', 'x', 'y']"),
    (MASKS, "row.tokens[row.prompt_length :]", "row.tokens", "the masks applied"),
    (MASKS, "if self.last:", "if True:", "No request has a guide"),
    (PACING, "] or chunks", "]", "Without p"),
    (PACING, " and x.end - x.start == 1", "", "When they are prompts"),
    (PACING, "max(0.0, budget - guide.peak)", "budget", "two fit"),
    (PACING, "not request.in_flight and ", "", "Without p"),
    (PACING, " and guide.grammar not in self.jobs", "", "While a helper has the grammar"),
    (PACING, "groups.pop(grammar, None)", "pass", "When the grammar comes free"),
    (PACING, "making.append(request)", "pass", "As a helper takes the grammar"),
    (GUIDE, "ahead and answer == self.consumed", "ahead", "made ahead"),
    (PACING, '"error", reason', '"stop", reason', "finish_reason"),
]

ALSO_RIGHT = [
    (">> token % 64 & 1", "& 1ull << token % 64"),
    ("min(left - 1, len(moves))", "min(left - 1, 50)"),
]
