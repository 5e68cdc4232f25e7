"""Tasks and timings for speculative decoding, shared by its lessons and its benchmark."""

import contextlib
import itertools
import json
import random
import re
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from tinyvllm.llm import LLM
from tinyvllm.loading.shapes import layer_parameters
from tinyvllm.sampling_params import SamplingParams
from tinyvllm.speculation import verifier
from tinyvllm.speculation.costs import Costs
from tinyvllm.speculation.lookup_policy import LookupPolicy
from tinyvllm.speculation.loop import SpeculativeCore
from tinyvllm.speculation.ngram import NgramProposer
from tinyvllm.speculation.payoff import Payoff

FUNCTION = """\
def summarize(orders, tax_rate):
    total = 0
    largest = None
    by_customer = {}
    for order in orders:
        if order["status"] == "cancelled":
            continue
        price = order["quantity"] * order["unit_price"]
        if order["quantity"] >= 100:
            price = price * 0.9
        name = order["customer"].strip().lower()
        by_customer[name] = by_customer.get(name, 0) + price
        total += price
        if largest is None or price > largest:
            largest = price
    best = max(by_customer, key=by_customer.get, default=None)
    tax = round(total * tax_rate, 2)
    return total + tax, largest, best"""
# Chat samples, as it does in use. A small model's greedy text loops, which would flatter n-grams.
TASKS = {
    "editing": (
        f"Add type hints to this function.\n\n```python\n{FUNCTION}\n```",
        SamplingParams(temperature=0, max_tokens=400),
    ),
    "chat": (
        "Explain to a beginner how a bicycle's gears work, and why they are useful.",
        SamplingParams(temperature=0.7, seed=0, max_tokens=256),
    ),
}


def is_edited(answer: str) -> bool:
    """Whether the editing task was done: the hints are there, and so is every line of the body."""
    has_hints = re.search(r"def summarize\(orders: .+, tax_rate: .+\) -> .+:", answer)
    return bool(has_hints) and all(line in answer for line in FUNCTION.splitlines()[1:])


def shallow_copy(folder: Path, scratch: Path) -> Path:
    """A random draft model, which is cheap and always wrong."""
    config = json.loads((folder / "config.json").read_text())
    config["num_hidden_layers"] = max(1, config["num_hidden_layers"] // 8)
    config["hidden_size"] //= 2
    config.setdefault("head_dim", 2 * config["hidden_size"] // config["num_attention_heads"])
    config.pop("quantization_config", None)
    (scratch / "config.json").write_text(json.dumps(config))
    return scratch


def bytes_read(runner: Any) -> int:
    """In one decode step of a model in bf16, less its keys and values."""
    config = runner.forward_pass.model.config
    return int(2 * (layer_parameters(config) + config.vocab_size * config.hidden_size))


class Always:
    """A policy that never switches off. It asks `policy` all the same, for the host's time."""

    pause = 0

    def __init__(self, policy: Any = None) -> None:
        self.policy = policy

    def choose(self, requests: Any, most: int) -> int:
        if self.policy:
            self.policy.choose(requests, most)
        return most

    def record(self, *_: Any) -> None:
        """It learns nothing."""


def with_lookup(
    core: Any, runner: Any, costs: Costs, most: int, shortest: int = 5, longest: int = 5
) -> SpeculativeCore:
    """Another loop in front of the same plain one, so that many settings need just one engine."""
    proposer, rows = NgramProposer(shortest, longest), len(costs.passes) - 1
    return SpeculativeCore(
        core, runner, rows, proposer, LookupPolicy(proposer, Payoff(costs)), most
    )


def insisting(loop: SpeculativeCore, most: int) -> SpeculativeCore:
    return SpeculativeCore(loop.core, loop.verifier, loop.rows, loop.proposer, Always(), most)


@contextlib.contextmanager
def simulated(loop: SpeculativeCore, rate: float) -> Iterator[SpeculativeCore]:
    """Every step verifies a full draft, and a coin accepts each token. The text is nonsense."""
    coin, real = random.Random(0), loop.proposer

    def accept(draft: list[int], drawn: list[int]) -> list[int]:
        count = next((i for i in range(len(draft)) if coin.random() >= rate), len(draft))
        return [*draft[:count], drawn[count]]

    class Padded:
        reset = real.reset

        def propose(self, requests: Any, count: int) -> list[list[int]]:
            return [each or [0] * count for each in real.propose(requests, count)]

    policy = Always(loop.policy if isinstance(loop.policy, LookupPolicy) else None)
    with mock.patch.object(verifier, "accept", accept):
        yield SpeculativeCore(loop.core, loop.verifier, loop.rows, Padded(), policy, loop.most)


def decode(
    llm: LLM, loop: Any, prompts: Sequence[Sequence[int]], params: SamplingParams
) -> dict[str, Any]:
    """Serve the prompts with this loop. The clock starts when each has its first token."""
    engine, own = llm.engine, llm.engine.core
    engine.core, stats = getattr(loop, "core", loop), getattr(loop, "stats", None)
    try:
        requests = [engine.add(prompt, params) for prompt in prompts]
        while any(len(each.tokens) == each.prompt_length for each in requests):
            engine.step()
        engine.core, before = loop, vars(stats).copy() if stats else {}
        known, clock = sum(len(each.tokens) for each in requests), [time.perf_counter()]
        while engine.has_work:
            engine.step()
            clock.append(time.perf_counter())
    finally:
        engine.core = own
    tokens = sum(len(each.tokens) for each in requests) - known
    times = [end - start for start, end in itertools.pairwise(clock)]
    result = {"tokens/s": tokens / sum(times), "ms a step": 1e3 * statistics.median(times)}
    result |= {name: getattr(stats, name) - count for name, count in before.items()}
    return result | {"tokens": tokens, "steps": len(times), "request": requests[0]}


def race(
    llm: LLM,
    loops: Mapping[str, Any],
    prompts: Sequence[Sequence[int]],
    params: SamplingParams,
    rounds: int = 3,
) -> dict[str, dict[str, Any]]:
    """Each loop's median run. They alternate, so that a drifting clock favours none."""
    runs = [
        {name: decode(llm, x, prompts, params) for name, x in loops.items()} for _ in range(rounds)
    ]
    results = {}
    for name in loops:
        middle = statistics.median_low(run[name]["tokens/s"] for run in runs)
        results[name] = next(run[name] for run in runs if run[name]["tokens/s"] == middle)
    return results


def race_task(
    llm: LLM, loops: Mapping[str, Any], task: str, rounds: int = 3
) -> dict[str, dict[str, Any]]:
    text, params = TASKS[task]
    prompt = llm.chat_prompt([{"role": "user", "content": text}])["prompt_token_ids"]
    return race(llm, loops, [prompt], params, rounds)


def summary(results: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """Each beside the first, which is the plain loop."""
    plain = next(iter(results.values()))["tokens/s"]
    return {
        name: {
            "tokens/s": each["tokens/s"],
            "speedup": each["tokens/s"] / plain,
            "tokens a step": each["tokens"] / each["steps"],
            "drafted": each.get("draft_tokens", 0),
            "% accepted": 100
            * each.get("accepted_tokens", 0)
            / max(1, each.get("draft_tokens", 0)),
        }
        for name, each in results.items()
    }
