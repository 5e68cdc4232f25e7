"""Notebook 27."""

EXERCISES = [
    ("for chunk in chunks:", "for chunk in [c for c in chunks if c.samples]:", "still advance"),
    ("scheduler.remove(request)", "pass", "still running"),
    ("return requests", "return sorted(requests, key=lambda r: r.max_length)", "of finishing"),
    ("engine.abort(request)", "pass", "still in the engine"),
    ("[len(prompt) for prompt in prompts]", "[0] * len(prompts)", "each new token once"),
    (
        "engine.abort(request)\n    # END SOL",
        "pass\n    # END SOL",
        "stopped early",
    ),
]

PROMOTIONS = []
