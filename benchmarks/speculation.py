"""The figures of docs/speculation.md. It needs a GPU for them to mean anything.

python -m benchmarks.speculation step curve off --model benchmarks/llama-3.1-8b
python -m benchmarks.speculation tasks --model HuggingFaceTB/SmolLM2-1.7B-Instruct \\
    --draft HuggingFaceTB/SmolLM2-135M-Instruct

A folder with no weights gets random ones. One engine serves all the parts, and its plain loop and
the speculating ones take the same requests in turn.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tinyvllm import LLM, SamplingParams
from tinyvllm.course.experiments import speculating
from tinyvllm.course.experiments.speculating import decode, race, simulated, summary
from tinyvllm.course.figures.plots import table
from tinyvllm.device import current
from tinyvllm.engine.request import Request
from tinyvllm.loading.hub import chosen_model, find_model
from tinyvllm.speculation.loop import SpeculativeCore


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        folder = Path(arguments.model)
        is_random = folder.is_dir() and not any(folder.glob("*.safetensors"))
        options = {"max_num_seqs": 64, "max_model_len": 4096, "max_num_batched_tokens": 2048}
        if is_random:
            options |= {"load_format": "dummy", "skip_tokenizer_init": True}
        draft = arguments.draft
        if is_random and not draft and "off" in arguments.parts:
            draft = speculating.shallow_copy(folder, scratch)
        config = {"model": draft} if draft else {"method": "ngram"}
        options["speculative_config"] = config | {"num_speculative_tokens": 4}
        self.llm = LLM(find_model(arguments.model, not is_random), **options | arguments.options)
        self.loop, self.tokens, self.rounds = (
            self.llm.engine.core,
            arguments.tokens,
            arguments.rounds,
        )
        self.plain, self.has_draft = self.loop.core, bool(draft)

    def lookup(self, most: int, shortest: int = 5, longest: int = 5) -> SpeculativeCore:
        parts = self.plain, self.loop.verifier, self.loop.policy.payoff.target
        return speculating.with_lookup(*parts, most, shortest, longest)

    def prompts(self, count: int, length: int) -> list[list[int]]:
        vocab = self.llm.engine.config.vocab_size
        return np.random.default_rng(0).integers(vocab, size=(count, length)).tolist()

    def params(self, tokens: int, **others: Any) -> SamplingParams:
        return SamplingParams(max_tokens=tokens, ignore_eos=True, **{"temperature": 0} | others)

    def step(self) -> None:
        """The median step that checks 4 drafted tokens, beside an overlapped plain one."""
        rows = {}
        for context in (32, 2048):
            prompts, steps = self.prompts(1, context), self.tokens // 4
            decode(self.llm, self.plain, prompts, self.params(2))
            plain = decode(self.llm, self.plain, prompts, self.params(steps))
            row = {"plain, ms": plain["ms a step"]}
            for name, rate in {"none accepted": 0, "all accepted": 1}.items():
                params = self.params(1 + steps * (1 + 4 * rate))
                with simulated(self.lookup(4), rate) as loop:
                    result = decode(self.llm, loop, prompts, params)
                row[f"{name}, ms"] = result["ms a step"]
                row[f"{name}, ratio"] = result["ms a step"] / row["plain, ms"]
            rows[f"context {context}"] = row
        table(rows)

    def curve(self) -> None:
        """SIMULATED: tokens/s for one user when a coin accepts each drafted token at this rate."""
        prompts, rows = self.prompts(1, 32), {}
        plain = decode(self.llm, self.plain, prompts, self.params(self.tokens // 2))["tokens/s"]
        for rate in (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
            row = rows[f"rate {rate}"] = {"plain": plain}
            for most in (4, 7):
                expected = sum(rate**count for count in range(most + 1))
                with simulated(self.lookup(most), rate) as loop:
                    params = self.params(int(self.tokens // 4 * expected))
                    result = decode(self.llm, loop, prompts, params)
                # So few steps have too much luck in them, so only their time is taken from the run.
                row[f"{most} drafted"] = 1e3 * expected / result["ms a step"]
        table(rows)

    def off(self) -> None:
        """What speculation costs when it should switch itself off."""
        # Drawn from 32 tokens, a text has an earlier occurrence at each step, and is unpredictable.
        noise = {"temperature": 2, "seed": 0, "logit_bias": dict.fromkeys(range(32, 64), 100)}
        cases = {
            "n-gram, wrong drafts": (self.lookup(4, 1, 5), 1, noise),
            "n-gram, wrong drafts, 16 requests": (self.lookup(4, 1, 5), 16, noise),
            "n-gram, 64 requests": (self.lookup(4), 64, {}),
        }
        if self.has_draft:
            cases |= {"draft model": (self.loop, 1, {}), "draft, 64 requests": (self.loop, 64, {})}
        rows = {}
        for name, (loop, count, settings) in cases.items():
            loops, params = {"plain": self.plain, name: loop}, self.params(self.tokens, **settings)
            found = summary(race(self.llm, loops, self.prompts(count, 32), params, self.rounds))
            own = found[name]
            rows[name] = {
                "plain": found["plain"]["tokens/s"],
                "cost, %": 100 / own["speedup"] - 100,
            }
            rows[name] |= {key: own[key] for key in ("drafted", "% accepted")}
        table(rows)

    def tasks(self) -> None:
        """Real weights: an editing task and open chat."""
        for task in speculating.TASKS:
            loops = {"plain": self.plain, "n-gram, 4 tokens": self.lookup(4)}
            loops["n-gram, 7 tokens, from 3"] = self.lookup(7, 3)
            loops["n-gram, 15 tokens, from 3"] = self.lookup(15, 3)
            if self.has_draft:
                loops["draft model, 4 tokens"] = self.loop
                loops["draft model, never off"] = speculating.insisting(self.loop, 4)
            results = speculating.race_task(self.llm, loops, task, self.rounds)
            rows, plain = summary(results), results["plain"]["request"]
            for name, result in results.items():
                rows[name]["text"] = self.parting(result["request"], plain)
                if task == "editing":
                    rows[name]["edit done"] = str(speculating.is_edited(result["request"].text))
            answer = len(plain.tokens) - plain.prompt_length
            print(f"{task}, at temperature {plain.params.temperature}: {answer} tokens")
            table(rows)

    def parting(self, own: Request, plain: Request) -> str:
        """Where a text leaves the plain loop's and, if it is greedy, how near the tie was."""
        pairs = list(zip(own.tokens, plain.tokens, strict=False))
        if (at := next((i for i, (x, y) in enumerate(pairs) if x != y), None)) is None:
            return "same"
        if plain.params.temperature:
            return f"parts at {at - own.prompt_length}"
        params = SamplingParams(max_tokens=1, logprobs=20)
        (scores,) = (
            self.llm.generate(own.tokens[:at], params, use_tqdm=False)[0].outputs[0].logprobs
        )
        one, other = (scores[x].logprob if x in scores else -math.inf for x in pairs[at])
        return f"parts at {at - own.prompt_length}, {abs(one - other):.3f} apart"


def main() -> None:
    parts = ("step", "curve", "off", "tasks")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default=chosen_model(), help="a folder or Hub id")
    parser.add_argument("--draft", help="a draft model; random weights get a small random one")
    parser.add_argument("--options", type=json.loads, default={}, help="more for LLM, as JSON")
    parser.add_argument("--tokens", type=int, default=128, help="in a run with random prompts")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is shown")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
    print(f"{arguments.model}, on {current().description}. Prefill is left out of every time.")
    for part in arguments.parts:
        print(f"\n{getattr(bench, part).__doc__}", flush=True)
        getattr(bench, part)()


if __name__ == "__main__":
    main()
