"""Notebook 25d."""

EXERCISES = [
    ("kept[::-1]", "kept", "backwards"),
    ("(live - {out}) | set(inputs)", "live | set(inputs)", "overwritten before"),
    ("(live - {out}) | set(inputs)", "(live | set(inputs)) - {out}", "reads what it overwrites"),
    ("max(mixing, default=-1) + 1", "min(mixing, default=-1) + 1", "rararr"),
    ("max(mixing, default=-1) + 1", "len(steps)", "numbers are right"),
    ("default=-1", "default=0", "'rr'"),
    ("3 * config.inter", "2 * config.inter", "three matrices"),
    ("tokens * (tokens + 1) / 2", "tokens * tokens", "up to its own"),
    ("(config.layers * whole)", "whole", "one layer"),
]

PRUNING, FUSION = "layers/pruning.py", "layers/skinny_fusion.py"

PROMOTIONS = [
    (PRUNING, "not self.is_on or ", "", "is_on=False"),
    (PRUNING, "if array is x or op.launcher is add:", "if False:", "logits"),
    (FUSION, "start, is_skinny)", "start, lambda op: len(op.arguments[0]) <= 2)", "9 tokens"),
    (FUSION, " and out.dtype == bf16", "", "float32"),
]

ALSO_RIGHT = [("max(mixing, default=-1) + 1", "mixing[-1] + 1 if mixing else 0")]
