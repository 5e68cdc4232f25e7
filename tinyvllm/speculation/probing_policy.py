# Promoted from notebooks/Fc_draft_model.ipynb.
"""When to speculate with a draft model."""

import math

from tinyvllm.engine.request import Request
from tinyvllm.speculation.draft_model import DraftModelProposer
from tinyvllm.speculation.payoff import Payoff, mean_context

SHARE = 0.01  # Of the time may go on finding out whether drafts have become good again.
MOST_CREDIT = 3.0  # Plain steps. Enough to ride out a run of bad luck.
PREFILL_RATE = 64  # About this many tokens of a prompt cost as much as one decode.


class ProbingPolicy:
    """Only drafting can tell whether drafts are good. This keeps an account of what that loses."""

    def __init__(self, proposer: DraftModelProposer, payoff: Payoff) -> None:
        self.proposer, self.payoff, self.pause = proposer, payoff, 0
        self.credit = 0.0  # In plain steps.

    def choose(self, requests: list[Request], most: int) -> int:
        batch = len(requests)
        if count := self.payoff.best_count(requests, batch, most, self.payoff.rate):
            return count
        if self.credit < 0:
            self.pause, self.credit = math.ceil(-self.credit / SHARE), 0.0
        elif self.payoff.best_count(requests, batch, most, rate=1.0):
            return 1  # The cheapest probe.
        else:
            self.pause = 16  # Even perfect drafts would lose, until the batch changes.
        return 0

    def record(
        self, requests: list[Request], drafts: list[list[int]], tokens: list[list[int]]
    ) -> None:
        for draft, truth in zip(drafts, tokens, strict=True):
            self.payoff.observe(draft, truth)
            if not draft:  # The draft model had no room for it.
                self.payoff.note(False)
        batch, context, payoff = len(requests), mean_context(requests), self.payoff
        cost = payoff.cost(batch, context, batch, max(map(len, drafts)))
        if payoff.draft:
            passes = self.proposer.prefilled / PREFILL_RATE
            cost += passes * payoff.draft.seconds(1, 0) / payoff.target.seconds(batch, context)
        gain = sum(max(1, len(each)) for each in tokens) / batch
        self.credit = min(MOST_CREDIT, self.credit + gain - cost)
