"""Notebook Fb."""

NGRAM = "speculation/ngram.py"
LOOP = "speculation/loop.py"
PAYOFF = "speculation/payoff.py"
POLICY = "speculation/lookup_policy.py"
ENTER = "self.ends[tuple(self.tokens[-self.n :])] = len(self.tokens)"
FIND = "self.ends.get(tuple(self.tokens[-self.n :]), len(self.tokens))"
SEARCH = (
    "max((i for i in range(self.n, len(self.tokens))"
    " if self.tokens[i - self.n : i] == self.tokens[-self.n :]), default=len(self.tokens))"
)

EXERCISES = [
    (ENTER, "self.ends.setdefault(tuple(self.tokens[-self.n :]), len(self.tokens))", "earliest"),
    ("self.tokens.append(token)", f"self.tokens.append(token); {ENTER}", "found itself"),
    (FIND, SEARCH, "takes a search"),
    ("if request.finished:", "if False:", "follow the stop token"),
    ("computed = len(request.tokens) - 1", "computed += 1 + len(draft)", "rejected tokens"),
    ("len(request.tokens) - 1", "len(request.tokens)", "it should be 3"),
    ("(rate**i, who)", "(rate, who)", "is expected to add"),
    ("worth >= price", "1", "less than `price`"),
    ("[:rows]", "", "than there are rows"),
    ("break", "return", "finished request too"),
    ("computed = len(request.tokens) - 1", "computed += len(yielded)", "after the stop token"),
]

PROMOTIONS = [
    (NGRAM, "text.rfind(", "text.find(", "The draft is"),
    (NGRAM, "itertools.cycle(follows)", "follows", "The draft is"),
    (LOOP, "while self.core.queue:", "while False:", "first's answer"),
    (
        LOOP,
        "(request, len(request.tokens) - 1)",
        "(request, len(request.tokens))",
        "pair of `computed`",
    ),
    (LOOP, "self.scheduler.pool.grow(request)", "True", "first's answer"),
    (LOOP, "request.length - 1 for", "request.length + 9 for", "past its last token"),
    (LOOP, "self.rows // len(running) - 1", "self.most", "rows"),
    (LOOP, "has_waiting and len", "False and len", "could be admitted"),
    (PAYOFF, "rate**count", "rate", "best length"),
    (PAYOFF, "if guess != token:", "if False:", "one right token"),
    (POLICY, "self.payoff.observe(guess, request.tokens[start:])", "pass", "random text"),
]

ALSO_RIGHT = [
    ("= len(request.tokens) - 1", "= min(request.computed + len(yielded), len(request.tokens))"),
    ("sorted(offers, reverse=True)", "sorted(offers, key=lambda x: -x[0])"),
]
