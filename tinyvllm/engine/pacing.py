# Promoted from notebooks/H_structured_output.ipynb.
"""Keeps the time that masks take from holding up the requests that need none."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.request import Request
from tinyvllm.sampling.masking_ahead import start_masks

SHARE = 0.7  # The share that masks may take, of the time that the host waits for the GPU.
BUSY = 1e-4  # Seconds. With less than this to spare, the GPU is waiting for the host.
ALONE = 5e-3  # Seconds. Masks as slow as this may not hold up other masks either.

Group = dict[Any, list[int]]  # Guides, each with its answer so far.


class Pacer:
    """A decode that is left out of a step loses nothing: the scheduler offers it again."""

    def __init__(self) -> None:
        self.spare = self.waited = 0.0  # Seconds: in a usual step, and in this one.
        self.jobs: dict[Any, Future[Any]] = {}  # For each grammar that the helpers have.
        self.steps = self.last_sent = 0

    def wait(self, result: Callable[[], Any]) -> Any:
        began, output = time.perf_counter(), result()
        self.waited += time.perf_counter() - began
        return output

    def choose(self, chunks: list[Chunk]) -> list[Chunk]:
        guided = [x.request for x in chunks if x.request.params.guide and x.end - x.start == 1]
        for request in guided:
            self.waited += request.params.guide.spare
            request.params.guide.spare = 0.0
        # It rises slowly, so that the wait for one long prompt counts for little.
        self.spare += 0.2 * (min(self.waited, 2 * self.spare + 1e-4) - self.spare)
        budget, self.waited = SHARE * self.spare, 0.0
        left_out, making, has_plain = set(), [], len(guided) < len(chunks)
        before, self.jobs = self.jobs, {x: job for x, job in self.jobs.items() if not job.done()}
        groups: dict[Any, Group] = defaultdict(dict)  # By grammar.
        for request in guided:
            guide = request.params.guide
            if guide.ahead:
                if not guide.ahead[0].done():
                    left_out.add(request)
            elif not guide.grammar or request.length == request.prompt_length:
                continue  # It has no need of a matcher.
            elif guide.peak <= budget or (not has_plain and guide.peak <= ALONE):
                budget = max(0.0, budget - guide.peak)
                making.append(request)
            else:
                left_out.add(request)
                if not request.in_flight and guide.grammar not in self.jobs:
                    groups[guide.grammar][guide] = request.tokens[request.prompt_length :]
        for grammar in before.keys() & {each.params.guide.grammar for each in making}:
            groups.pop(grammar, None)  # Between two jobs, the quick ones get a turn.
        self.steps += 1
        if self.jobs and self.spare < BUSY and self.steps % 2:
            time.sleep(5e-5)  # A loop that never waits would never let a helper have Python's lock.
        # Masking, drawing and reading back take three steps. A busy host sends half as often.
        rest = 3 if self.spare >= BUSY else 6
        if groups and (self.steps >= self.last_sent + rest or not has_plain):
            self.send_ahead(groups)
        # A grammar's matchers share a lock, so the loop must touch none while a helper has one.
        left_out.update(each for each in making if each.params.guide.grammar in self.jobs)
        return [x for x in chunks if x.request not in left_out] or chunks

    def send_ahead(self, groups: dict[Any, Group]) -> None:
        """Any step with a mask in it has a fixed cost, so those left out come back together."""
        self.last_sent = self.steps
        batches: dict[Any, Group] = defaultdict(dict)
        for grammar, group in groups.items():
            batches[grammar if sum(guide.peak for guide in group) > ALONE else None] |= group
        for batch in batches.values():
            if job := start_masks(batch):
                self.jobs |= {guide.grammar: job for guide in batch}

    def finish(self, request: Request) -> None:
        """A matcher that gives up allows only EOS. That must not pass for a valid answer."""
        if guide := request.params.guide:
            answer = tuple(request.tokens[request.prompt_length : -1])
            if reason := guide.failures.get(answer):
                request.finish_reason, request.stop_reason = "error", reason
