"""Notebook Fc."""

PROPOSER = "speculation/draft_model.py"
POLICY = "speculation/probing_policy.py"
SUM = "sum(1 / np.maximum(p / p[i], q / q[i]).sum() for i in possible)"

EXERCISES = [
    ("tokens[:-1]", "tokens", "for its logits"),
    ("break", "continue", "every key is stale"),
    ("tokens[kept:]", "tokens[-1:]", "tokens to compute"),
    (" / temperature", "", "Divide the logits"),
    ("scores + noise(position)", "scores + noise(position) / temperature", "not the noise"),
    ("len(tokens) + len(draft)", "len(tokens)", "first position's noise"),
    (SUM, "np.minimum(p, q).sum()", "does not reach"),
    (SUM, "p @ q", "separate noise"),
    ("np.flatnonzero((p > 0) & (q > 0))", "range(len(p))", "whose p or q is 0"),
]

PROMOTIONS = [
    (PROPOSER, "if guess != token:", "if False:", "The draft is"),
    (PROPOSER, "drafts[each][:-1]", "drafts[each]", "The draft is"),
    (PROPOSER, "request.request_id, request.seed", "request.request_id, 0", "The draft is"),
    (PROPOSER, "[~i]", "[~0]", "The draft is"),
    (PROPOSER, "self.core.scheduler.pool.release(self.twins.pop(gone))", "pass", "free blocks"),
    (POLICY, "if self.credit < 0:", "if False:", "rate of 0.0"),
    (POLICY, "return 1  #", "return 0  #", "the speedup is"),
    ("speculation/assembly.py", "engine.core = cast(EngineCore, loop)", "pass", "policy"),
]

ALSO_RIGHT = [
    (SUM, "sum(p[i] * q[i] / np.maximum(p * q[i], q * p[i]).sum() for i in possible)"),
]
