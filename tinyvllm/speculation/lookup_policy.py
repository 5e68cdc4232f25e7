# Promoted from notebooks/Fb_ngram_lookup.ipynb.
"""When to speculate with n-gram lookup."""

from tinyvllm.engine.request import Request
from tinyvllm.speculation.ngram import NgramProposer
from tinyvllm.speculation.payoff import Payoff


class LookupPolicy:
    """A lookup is nearly free, so this guesses during plain steps too, and sees what comes true."""

    def __init__(self, proposer: NgramProposer, payoff: Payoff) -> None:
        self.proposer, self.payoff, self.pause = proposer, payoff, 0
        self.guesses: list[tuple[Request, int, list[int]]] = []

    def choose(self, requests: list[Request], most: int) -> int:
        for request, start, guess in self.guesses:
            self.payoff.observe(guess, request.tokens[start:])
        guesses = zip(requests, self.proposer.propose(requests, most), strict=True)
        self.guesses = [(each, len(each.tokens), guess) for each, guess in guesses if guess]
        guessing, rate = len(self.guesses), self.payoff.rate
        count = self.payoff.best_count(requests, guessing, most, rate) if guessing else 0
        if not count:  # At most one lookup a step, whatever the batch, and fewer if they fail.
            self.pause = len(requests) * (8 if guessing else 1) - 1
        return count

    def record(
        self, requests: list[Request], drafts: list[list[int]], tokens: list[list[int]]
    ) -> None:
        """The next `choose` learns the same from its own guesses."""
