"""N-gram lookup: if a request's last few tokens have occurred before, guess what followed then."""

import itertools

from tinyvllm.engine.request import Request
from tinyvllm.speculation.payoff import Payoff


def lookup(text: str, shortest: int, longest: int, count: int) -> str:
    """What follows the latest earlier occurrence of the longest ending that has one."""
    follows, end = "", len(text) - 1
    for size in range(shortest, min(longest, len(text) - 1) + 1):
        if (start := text.rfind(text[-size:], 0, end)) < 0:
            break
        end = start + size  # A longer ending contains this one, so it can occur no later.
        follows = text[end : end + count]
    return "".join(itertools.islice(itertools.cycle(follows), count))  # A loop goes on looping.


class NgramProposer:
    """Keeps each request's tokens as a string, one character each, which Python searches in C."""

    def __init__(self, shortest: int, longest: int) -> None:
        self.shortest, self.longest = shortest, longest
        self.texts: dict[Request, str] = {}

    def propose(self, requests: list[Request], count: int) -> list[list[int]]:
        before, self.texts, drafts = self.texts, {}, []
        for request in requests:
            text = before.get(request, "")
            text = self.texts[request] = text + "".join(map(chr, request.tokens[len(text) :]))
            drafts.append([*map(ord, lookup(text, self.shortest, self.longest, count))])
        return drafts

    def reset(self) -> None:
        self.texts = {}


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
        if not count:
            self.pause = len(requests) - 1  # That makes one lookup a step, whatever the batch.
        return count

    def record(
        self, requests: list[Request], drafts: list[list[int]], tokens: list[list[int]]
    ) -> None:
        """The next `choose` learns the same from its own guesses."""
