"""The five workloads, and the method that times them. docs/benchmarks.md explains both."""

import random
import statistics
import time
from dataclasses import dataclass

import numpy as np

from tinyvllm import LLM, SamplingParams

MAX_MODEL_LEN = 16384
_HIGHEST_ID = 10000


@dataclass(frozen=True)
class Workload:
    lengths: list[tuple[int, int]]  # Each request's own prompt tokens, and its output tokens.
    shared: int = 0  # Tokens that come before every prompt.
    temperature: float = 0.0
    top_p: float = 1.0

    @property
    def output_tokens(self) -> int:
        return sum(outputs for _, outputs in self.lengths)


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


def time_workload(llm: LLM, workload: Workload) -> float:
    """Seconds for one `generate`: the median of three, after one to warm up."""
    return statistics.median([_time_once(llm, workload) for _ in range(4)][1:])


def _time_once(llm: LLM, workload: Workload) -> float:
    highest = min(_HIGHEST_ID, llm.engine.config.vocab_size - 1)

    def fresh_ids(count: int) -> list[int]:  # Unseeded, so that no run finds another's cache.
        ids: list[int] = np.random.default_rng().integers(0, highest + 1, count).tolist()
        return ids

    prefix = fresh_ids(workload.shared)
    prompts = [{"prompt_token_ids": prefix + fresh_ids(own)} for own, _ in workload.lengths]
    params = [
        SamplingParams(
            temperature=workload.temperature, top_p=workload.top_p, max_tokens=new, ignore_eos=True
        )
        for _, new in workload.lengths
    ]
    start = time.perf_counter()
    outputs = llm.generate(prompts, params, use_tqdm=False)
    elapsed = time.perf_counter() - start
    made = sum(len(output.outputs[0].token_ids) for output in outputs)
    if made != workload.output_tokens:
        raise ValueError(
            f"Only {made:,} of {workload.output_tokens:,} tokens fitted in the context or the cache"
        )
    return elapsed


def decode_rate(llm: LLM, context: int = 64, tokens: int = 32) -> float:
    """Tokens a second for one request that already has `context` tokens, prefill left out."""
    params = SamplingParams(temperature=0, max_tokens=tokens + 2, ignore_eos=True)
    request = llm.engine.add(range(100, 100 + context), params)
    while len(request.tokens) < context + 2:  # The first decode compiles and captures.
        llm.engine.step()
    start = time.perf_counter()
    while not request.finish_reason:
        llm.engine.step()
    return tokens / (time.perf_counter() - start)
