"""Notebook F."""

VERIFIER = "speculation/verifier.py"
COSTS = "speculation/costs.py"

EXERCISES = [
    ("p[i, token] / q[i, token]", "q[i, token] / p[i, token]", "p over q"),
    ("missing / missing.sum()", "p[i]", "residual distribution"),
    ("missing / missing.sum()", "missing", "by its sum"),
    ("len(draft), p[-1]", "len(draft), p[len(draft) - 1]", "bonus token"),
    ("return len(draft), p[-1]", "return len(draft)", "Return two things"),
    ("len(tokens) - 1 + index", "len(tokens) + index", "to be drawn"),
    ("tokens + draft[:index]", "tokens", "count too"),
    ("draft[:index]", "draft[: index + 1]", "is to judge"),
    ("parents[row] == path[-1] and ", "", "list of rows"),
    ("for row in path], path", "for row in path], path[1:]", "Row 0 is kept"),
    ("[drawn[row] for row in path]", "[ids[row] for row in path[1:]]", "drawn a token too"),
    ("uniforms[i] >= p", "uniforms[i] > p", "only if it is less"),
]

PROMOTIONS = [
    (VERIFIER, "drawn[: count + 1]", "drawn[:count]", "target's own token"),
    (VERIFIER, " and draft[count] == drawn[count]", "", "first rejection"),
    (VERIFIER, "range(start, start + len(ids))", "[start] * len(ids)", "positions"),
    (VERIFIER, "first.position + count", "first.position", "sampled request"),
    (VERIFIER, "request.tokens + draft[:count]", "request.tokens", "penalised request"),
    (VERIFIER, "[Provisional(each) for each in sampler.processors]", "sampler.processors", "penal"),
    (VERIFIER, "output.logprobs[index]", "output.logprobs[own.start]", "get logprobs"),
    (VERIFIER, "CudaGraphs(rows, 0) if plain.graphs else None", "None", "CUDA graph"),
    (COSTS, "began) / 2", "began)", "sizes of the graphs"),
    (COSTS, " / (rows * context)", " / context", "200 keys"),
    (COSTS, "min(8, most)", "min(16, most)", "cascade"),
]

ALSO_RIGHT = [
    (">= p[i, token] / q[i, token]", ">= min(1, p[i][token] / q[i][token])"),
    ("tokens + draft[:index]", "(*tokens, *draft[:index])"),
]
