"""Elective Fc: a draft model, its policy, and the engine that speculates."""

import random
from types import SimpleNamespace
from typing import Any

from tinyvllm.course.experiments.speculating import Always
from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.course.suites.checksum_model import BLOCK_SIZE, greedy, request_of
from tinyvllm.course.suites.nf_loop import COSTS
from tinyvllm.course.suites.nf_verifier import plain_answer, toy_runner
from tinyvllm.course.suites.tiny_model import tiny_model
from tinyvllm.course.suites.tiny_text import VOCAB
from tinyvllm.course.suites.waiting import copies, require_no_waits
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.llm import LLM
from tinyvllm.sampling_params import SamplingParams
from tinyvllm.speculation.costs import Costs
from tinyvllm.speculation.draft_model import DraftModelProposer
from tinyvllm.speculation.payoff import BUBBLE, Payoff
from tinyvllm.speculation.probing_policy import ProbingPolicy


def _proposer(blocks: int, longest: int) -> tuple[DraftModelProposer, Any]:
    runner, model = toy_runner(blocks, 6, 8)
    core = EngineCore(Scheduler(BlockPool(blocks, BLOCK_SIZE), 6, 8), runner, (), True)
    return DraftModelProposer(core, longest), model


def check_proposer() -> None:
    """The toy model's drafts are exact, so any token that is stale in its KV blocks shows."""
    draw, (proposer, model) = random.Random(0), _proposer(80, 100)
    sampled, opening = SamplingParams(temperature=2.0, seed=5), list(range(20))
    work = [(opening, greedy(None)), ([*opening, 4], sampled), ([9], greedy(None))]
    requests = [request_of(prompt, params) for prompt, params in work]
    for turn in range(14):
        present, count = requests[turn == 9 :], 1 + turn % 4
        with copies() as events:
            drafts = proposer.propose(present, count)
        require_no_waits(events)
        waits = [index for index, event in enumerate(events) if event != "queue"]
        require("queue" not in events[waits[0] :], "Queue all the draft steps before any wait.")
        if turn == 0:
            same(proposer.prefilled, 21, "for two prompts that begin alike, `prefilled`")
        elif turn not in (4, 8, 10):
            same(proposer.prefilled, 0, "straight after a verifying step, `prefilled`")
        for request, draft in zip(present, drafts, strict=True):
            with case(f"call {turn + 1}, for a request with the tokens {request.tokens}"):
                same(draft, plain_answer(request.tokens, request.params, count), "the draft")
            kept = draft[: 0 if turn == 7 else draw.randint(0, count)]
            other = draft[len(kept)] + 1 if len(kept) < count else 7
            # Twice, plain steps follow. Their tokens agree with the rest of the draft by chance.
            later = [*draft[len(kept) + 1 :], *[3] * 11] if turn in (3, 7) else []
            request.tokens += [*kept, other % VOCAB, *later]
    model.require_valid_inputs()
    proposer.reset()
    same(proposer.core.scheduler.pool.free_blocks, 80, "after `reset`, the count of free blocks")
    require(not proposer.twins, "After `reset`, no twin may be left: its blocks are gone.")
    proposer.propose(requests, 1)
    proposer.propose([], 1)
    same(proposer.core.scheduler.pool.free_blocks, 80, "with no request, the count of free blocks")

    for blocks, longest, size in [(2, 100, 7), (2, 100, 5), (9, 8, 5)]:
        with case(f"{size} tokens, {blocks} KV blocks and max_model_len={longest}"):
            request = request_of(range(size), greedy(None))
            same(_proposer(blocks, longest)[0].propose([request], 4), [[]], "the list of drafts")


def _speedup(policy: ProbingPolicy, rate: float, steps: int) -> float:
    draw, requests, made, spent = random.Random(1), [request_of([1], greedy(1))], 0, 0.0
    for _ in range(steps):
        count = 0 if policy.pause else policy.choose(requests, 4)
        if count:
            truth = [int(draw.random() < rate) for _ in range(count)] + [0]
            tokens = truth[: truth.index(0) + 1]
            policy.record(requests, [[1] * count], [tokens])
            made, spent = made + len(tokens), spent + policy.payoff.cost(1, 0, 1, count)
        else:
            made, spent, policy.pause = made + 1, spent + 1, max(0, policy.pause - 1)
    return made / spent


def check_probing() -> None:
    def policy(draft_cost: float, prefilled: int = 0) -> ProbingPolicy:
        proposer: Any = SimpleNamespace(prefilled=prefilled)
        return ProbingPolicy(proposer, Payoff(COSTS, Costs([draft_cost * BUBBLE] * 65, 0.0)))

    cheap = policy(2)
    for rate, low, high in [(0.0, 0.985, 0.995), (0.9, 1.7, 3), (0.1, 0.98, 1), (0.9, 1.7, 3)]:
        found = _speedup(cheap, rate, 2000)
        story = f"Over 2,000 steps at an acceptance rate of {rate}, the speedup is {found:.3f}"
        require(low <= found <= high, f"{story}, and should be {low} to {high}.")
    same(
        _speedup(policy(12), 1.0, 100),
        1.0,
        "with a draft model slower than the target, the speedup",
    )
    behind, requests = policy(2, 6400), [request_of([1], greedy(1))] * 2
    behind.record(requests, [[], [1, 1]], [[5], [1, 1, 5]])
    spent = (10.6 + 1 + 2 * 2 + 1 + 100 * 2) / 10.2
    compare(behind.credit, 2 - spent, "2 tokens a request, and 6,400 to catch up on")
    behind.payoff.rate = 0.7
    behind.record(requests, [[], []], [[], []])
    require(behind.payoff.rate < 0.7, "A request that got no draft must count as a miss.")


def check_assembly() -> None:
    """Noise this loud decides every token, so a draft model that shares it is always right."""
    target, draft = tiny_model(), tiny_model(num_hidden_layers=1, hidden_size=32)
    options = {"skip_tokenizer_init": True, "num_gpu_blocks_override": 8, "max_num_seqs": 2}
    params, prompt = SamplingParams(temperature=1e5, seed=1, max_tokens=11), [*range(40)]
    answers = []
    for method in (None, {"model": draft}, {"method": "ngram", "prompt_lookup_max": 1}):
        config = method and {**method, "num_speculative_tokens": 3}
        llm = LLM(target, speculative_config=config, tuned=False, **options)
        loop: Any = llm.engine.core
        if config:
            loop.policy = Always(loop.policy)  # On a GPU, nothing pays with models so small.
        answers.append(llm.generate(prompt, params, use_tqdm=False)[0].outputs[0].token_ids)
        same(answers[-1], answers[0], f"with speculative_config={config}, the answer")
        if config:
            require(loop.stats.drafts, f"With {config}, nothing was ever drafted.")
        if config and "model" in config:
            same(loop.stats.accepted_tokens, loop.stats.draft_tokens, "the count accepted")


def check_draft_model() -> None:
    check_proposer()
    check_probing()
    check_assembly()
