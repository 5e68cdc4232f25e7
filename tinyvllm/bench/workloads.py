"""The workloads, and the method that times them. docs/benchmarks.md explains both."""

import itertools
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tinyvllm.sampling_params import SamplingParams

if TYPE_CHECKING:
    from tinyvllm import LLM

MAX_MODEL_LEN = 16384
_HIGHEST_ID = 10000


@dataclass(frozen=True)
class Workload:
    lengths: list[tuple[int, int]]  # Each request's own prompt tokens, and its output tokens.
    shared: int = 0  # Tokens that come before every prompt.
    temperature: float = 0.0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    prefixes: int = 1  # How many different runs of `shared` tokens there are. Requests alternate.

    @property
    def output_tokens(self) -> int:
        return sum(outputs for _, outputs in self.lengths)

    @property
    def longest(self) -> int:
        return self.shared + max(map(sum, self.lengths))


def _mixed_lengths() -> list[tuple[int, int]]:
    draw = random.Random(0)
    return [(draw.randint(100, 1024), draw.randint(100, 1024)) for _ in range(256)]


WORKLOADS = {
    "latency": Workload([(32, 128)]),
    "batch32": Workload([(512, 256)] * 32),
    "throughput": Workload(_mixed_lengths(), temperature=0.6),
    "prefill": Workload([(8192, 1)]),
    "shared-prefix": Workload([(64, 128)] * 128, shared=2048, temperature=0.6, top_p=0.9),
}
# These run only when they are named.
EXTRA_WORKLOADS = {
    "first-token": Workload([(100, 1)]),
    "batch6": Workload([(200, 128)] * 6, temperature=0.7, top_p=0.9),
    "batch64": Workload([(128, 128)] * 64, temperature=0.7),
    "penalty": Workload([(128, 128)] * 64, temperature=0.7, repetition_penalty=1.1),
    "system-prompts": replace(WORKLOADS["shared-prefix"], prefixes=8),
}
ALL_WORKLOADS = WORKLOADS | EXTRA_WORKLOADS


class Contender(Protocol):
    vocab_size: int

    def prepare(self, prompts: list[list[int]], workload: Workload) -> Callable[[], int]:
        """Return the call to be timed, which returns how many tokens it made."""


def time_workload(engine: Contender, workload: Workload) -> float:
    """Seconds for one `generate`: the median of three, after one to warm up."""
    return statistics.median([time_once(engine, workload) for _ in range(4)][1:])


def time_once(engine: Contender, workload: Workload) -> float:
    highest = min(_HIGHEST_ID, engine.vocab_size - 1)

    def fresh_ids(count: int) -> list[int]:  # Unseeded, so that no run finds another's cache.
        ids: list[int] = np.random.default_rng().integers(0, highest + 1, count).tolist()
        return ids

    prefixes = itertools.cycle([fresh_ids(workload.shared) for _ in range(workload.prefixes)])
    prompts = [next(prefixes) + fresh_ids(own) for own, _ in workload.lengths]
    generate = engine.prepare(prompts, workload)
    start = time.perf_counter()
    made = generate()
    elapsed = time.perf_counter() - start
    if made != workload.output_tokens:
        raise ValueError(
            f"Only {made:,} of {workload.output_tokens:,} tokens fitted in the context or the cache"
        )
    return elapsed


def decode_rate(llm: "LLM", context: int = 64, tokens: int = 32) -> float:
    """Tokens a second for one request that already has `context` tokens, prefill left out."""
    params = SamplingParams(temperature=0, max_tokens=tokens + 2, ignore_eos=True)
    vocab = llm.engine.config.vocab_size
    request = llm.engine.add([token % vocab for token in range(100, 100 + context)], params)
    while len(request.tokens) < context + 2:  # The first decode compiles and captures.
        llm.engine.step()
    start = time.perf_counter()
    while not request.finish_reason:
        llm.engine.step()
    return tokens / (time.perf_counter() - start)
