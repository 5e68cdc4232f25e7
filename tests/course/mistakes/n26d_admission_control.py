"""Notebook 26d."""

EXERCISES = [
    ("slots - lookahead + 1", "slots - lookahead", "needs no slot"),
    ("slots - lookahead + 1", "slots + 1", "for the lookahead"),
    ("if room < 1:", "if room < 0:", "was accepted"),
    ("return min(room, max_tokens or room)", "return room", "should be 4"),
    ("return min(room,", "return prompt_length + min(room,", "counts the prompt"),
    (
        "in broken.unfinished:",
        "in [*broken.scheduler.running, *broken.scheduler.waiting]:",
        "left the scheduler",
    ),
    ("in broken.unfinished:", "in reversed(broken.unfinished):", "!left the scheduler"),
    ("del request.blocks[:]", "pass", "the other pool"),
    ("request.in_flight = 0\n        spare", "spare", "never come"),
    ("max(accepted, key=lengths.__getitem__)", "index", "the target is 3"),
    ("key=deadlines.__getitem__", "key=lengths.__getitem__", "the target is"),
    ("> deadlines[index] * budget", "> (deadlines[index] + 1) * budget", "is late"),
    ("return accepted", "return sorted(accepted)", "is late"),
]

ALSO_RIGHT = [
    ("del request.blocks[:]", "broken.scheduler.pool.release(request)"),
    ("max(accepted, key", "max(accepted[::-1], key"),
]

ENGINE = "engine/engine.py"
PROMOTIONS = [
    (ENGINE, "if len(ids) > slots:", "if False:", "was accepted"),
    (ENGINE, " and not self.core.eos_token_ids", " and False", "no EOS token"),
    (ENGINE, "slots + 1, ", "", "max_length"),
    (ENGINE, "params = dataclasses.replace(params)", "pass", "a caller who changes"),
    (ENGINE, "if params.seed is None", "if not params.seed", "seed=0"),
    (ENGINE, "tokenizer, request.tokens, skips", "tokenizer, [], skips", "answer's text"),
    (
        ENGINE,
        "with self.lock:\n            try",
        "if True:\n            try",
        "could take the lock",
    ),
    (ENGINE, "self.recover()\n                raise", "raise", "Ctrl-C in"),
    (ENGINE, "if not self.is_busy:", "if True:", "in the middle of a step"),
    (ENGINE, "self.to_recover or answers", "answers", "a second Ctrl-C"),
    (ENGINE, "except BaseException", "except Exception", "Ctrl-C in"),
    (ENGINE, "request.computed = request.in_flight = 0", "request.computed = 0", "Ctrl-C in"),
    (ENGINE, "request.block_hashes.append(os.urandom(32))", "pass", "With prompt_logprobs"),
    ("engine/sizing.py", "share - weights - ", "share - ", "nothing for the weights"),
    ("engine/sizing.py", " + _HEADROOM", "", "headroom"),
    ("engine/sizing.py", "weights - working, ", "weights - working + _HEADROOM, ", "of the share"),
]
