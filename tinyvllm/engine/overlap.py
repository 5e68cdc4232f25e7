# Promoted from notebooks/26_graphs_and_overlap.ipynb.
"""The step loop, one step ahead: each step is queued before the last one's tokens are known."""

from collections.abc import Callable

import numpy as np

from tinyvllm.device import HostArray
from tinyvllm.engine.ahead import AheadRunner
from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.request import Request
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.engine.stopping import extend


class Overlap:
    """A request that is owed a token has a placeholder for it: the negative number ~row."""

    def __init__(self, scheduler: Scheduler, runner: AheadRunner) -> None:
        self.scheduler, self.runner = scheduler, runner
        self.owed: list[Request] = []
        self.tokens: Callable[[], HostArray] = lambda: np.zeros(0, np.int32)

    @property
    def owes_tokens(self) -> bool:
        return any(not request.finish_reason for request in self.owed)

    def step(self) -> list[Chunk]:
        """Queue the next batch and return it. Meanwhile, hand out the tokens of the last."""
        chunks = self.scheduler.schedule()
        sampling = [chunk.request for chunk in chunks if chunk.samples]
        tokens = self.runner.launch(chunks, sampling) if chunks else self.tokens
        self.catch_up()
        self.owed, self.tokens = sampling, tokens

        # Only now are these chunks' tokens all known, as the prefix cache needs them to be.
        for request, _, end in chunks:
            if not request.finish_reason:
                self.scheduler.pool.advance(request, end)
        for row, request in enumerate(sampling):
            if not request.finish_reason:
                request.tokens.append(~row)
                if len(request.tokens) >= request.max_length:  # That will be its last.
                    self.scheduler.remove(request)
        return chunks

    def catch_up(self) -> None:
        """Wait for the last step's tokens, and hand them out."""
        eos_token_ids = self.runner.model.config.eos_token_ids
        for request, token in zip(self.owed, self.tokens().tolist(), strict=False):
            if not request.finish_reason:  # Otherwise it ran one step too many, which is harmless.
                request.tokens.pop()
                extend(request, token, eos_token_ids)
                if request.finish_reason and len(request.tokens) < request.max_length:
                    self.scheduler.remove(request)  # One that reached its length has left already.
        self.owed = []
