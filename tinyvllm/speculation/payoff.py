# Promoted from notebooks/Fb_ngram_lookup.ipynb.
"""Whether a verifying step would pay, and with how long a draft."""

from tinyvllm.engine.request import Request
from tinyvllm.speculation.costs import Costs

BUBBLE = 2e-4  # The device is idle for about this long whenever the host waits for its tokens.
MARGIN = 1.05  # A smaller speedup is within the error of these estimates.


class Payoff:
    def __init__(self, target: Costs, draft: Costs | None = None) -> None:
        self.target, self.draft = target, draft
        self.rate = 0.7  # The acceptance rate, as a moving average. It starts out hopeful.

    def note(self, is_accepted: bool) -> None:
        self.rate += 0.1 * (is_accepted - self.rate)

    def observe(self, draft: list[int], truth: list[int]) -> None:
        """What follows a wrong token was drafted for another text, and says nothing."""
        for guess, token in zip(draft, truth, strict=False):
            self.note(guess == token)
            if guess != token:
                break

    def cost(self, batch: int, context: float, guessing: int, count: int) -> float:
        """In plain steps, when `guessing` requests of the batch have `count` drafted tokens."""
        seconds = self.target.seconds(batch + guessing * count, context) + BUBBLE
        if self.draft:
            seconds += count * self.draft.seconds(guessing, context) + BUBBLE
        return seconds / self.target.seconds(batch, context)

    def best_count(self, requests: list[Request], guessing: int, most: int, rate: float) -> int:
        """The length of draft that gives the highest speedup at this rate, or 0 if none pays."""
        batch, context = len(requests), mean_context(requests)
        best, highest, tokens = 0, MARGIN, 1.0
        for count in range(1, most + 1):
            tokens += guessing / batch * rate**count
            if (speedup := tokens / self.cost(batch, context, guessing, count)) > highest:
                best, highest = count, speedup
        return best


def mean_context(requests: list[Request]) -> float:
    return sum(request.computed for request in requests) / len(requests)
