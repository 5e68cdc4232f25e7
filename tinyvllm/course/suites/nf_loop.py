"""Elective Fb: n-gram lookup, the speculating loop, and when it switches off."""

import itertools
import random
from collections.abc import Callable
from typing import Any
from unittest import mock

from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.course.suites.checksum_model import (
    BLOCK_SIZE,
    crowd,
    drain,
    greedy,
    greedy_answer,
    request_of,
    require_empty,
)
from tinyvllm.course.suites.nf_verifier import plain_answer, toy_runner, wrong
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.request import Request
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.speculation.costs import Costs
from tinyvllm.speculation.lookup_policy import LookupPolicy
from tinyvllm.speculation.loop import SpeculativeCore, Stats
from tinyvllm.speculation.ngram import NgramProposer
from tinyvllm.speculation.payoff import BUBBLE, Payoff
from tinyvllm.speculation.verifier import verifying_runner

COSTS = Costs([BUBBLE * (10 + 0.1 * rows) for rows in range(65)], 0.0)


class Fitful:
    """A proposer that knows each answer, and spoils some drafts. As a policy, it comes and goes."""

    def __init__(self, texts: dict[Request, list[int]]) -> None:
        self.texts, self.random, self.pause = texts, random.Random(0), 0

    def propose(self, requests: list[Request], count: int) -> list[list[int]]:
        require(not any(x.in_flight for x in requests), "A draft must follow the newest token.")
        sizes = (self.random.choice([0, count, count, count]) for _ in requests)
        rests = (self.texts[x][len(x.tokens) :] for x in requests)
        return [wrong(x[:n], self.random.randrange(5)) for x, n in zip(rests, sizes, strict=True)]

    def choose(self, requests: list[Request], most: int) -> int:
        return most if self.random.random() < 0.8 else 0

    def record(self, *_: Any) -> None:
        """It learns nothing."""

    def reset(self) -> None:
        """It keeps nothing."""


def _slow_lookup(tokens: list[int], shortest: int, longest: int, count: int) -> list[int]:
    for size in range(longest, shortest - 1, -1):
        for end in range(len(tokens) - 1, size - 1, -1):
            if tokens[end - size : end] == tokens[-size:]:
                return list(itertools.islice(itertools.cycle(tokens[end:]), count))
    return []


def check_lookup() -> None:
    draw = random.Random(0)
    for shortest, longest, count in [(1, 1, 1), (2, 5, 4), (3, 3, 7), (1, 4, 3)]:
        proposer = NgramProposer(shortest, longest)
        requests = [request_of([first], greedy(1)) for first in (0, 128_000)]
        for turn in range(40):
            present = requests[: 1 if turn % 7 == 3 else 2]
            for request, draft in zip(present, proposer.propose(present, count), strict=True):
                with case(f"{request.tokens}, with n from {shortest} to {longest}"):
                    same(draft, _slow_lookup(request.tokens, shortest, longest, count), "the draft")
                request.tokens += draw.choices([0, 0xD800, 128_000], k=draw.randint(1, 2))
        require(requests[0] in proposer.texts, "Keep each request's text, and only add to it.")
        proposer.propose([], count)
        require(not proposer.texts, "The text of a request that has gone must not be kept.")


def check_payoff() -> None:
    payoff = Payoff(Costs(COSTS.passes, 0.001 * BUBBLE))
    compare(payoff.cost(2, 100, 1, 4), (10.6 + 0.6 + 1) / (10.2 + 0.2), "2 requests, and 4 drafted")
    payoff.draft = Costs([3 * BUBBLE] * 65, 0.0)
    compare(payoff.cost(1, 0, 1, 2), (10.3 + 1 + 6 + 1) / 10.1, "a draft model, and 2 drafted")
    requests = [request_of([1], greedy(1))]
    found = [payoff.best_count(requests, 1, 8, rate) for rate in (0.5, 0.65, 0.8, 1.0)]
    same(found, [0, 2, 3, 8], "the best length of draft, at rates of 0.5, 0.65, 0.8 and 1,")
    payoff.rate = 0.5
    payoff.observe([1, 2, 3, 4], [1, 7, 3, 4])
    compare(payoff.rate, 0.495, "a rate of 0.5, one right token and one wrong")


def check_switching() -> None:
    draw, policy = random.Random(0), LookupPolicy(NgramProposer(1, 3), Payoff(COSTS))
    requests = [request_of([1], greedy(1))]

    def counts(next_token: Callable[[list[int]], int]) -> list[int]:
        found = []
        for _ in range(60):
            found.append(policy.choose(requests, 4))
            requests[0].tokens.append(next_token(requests[0].tokens))
        return found

    for _ in range(50):
        requests[0].tokens += draw.sample(range(50), 50)
    same(counts(lambda _: draw.randrange(50))[30:], [0] * 30, "on random text, the list of counts")
    same(policy.pause, 7, "after a guess that would not pay, the pause")
    same(counts(lambda x: x[-5])[30:], [4] * 30, "once the text repeats, the list of counts")
    same(policy.choose([request_of([x], greedy(1)) for x in range(9)], 4), 0, "with no match, it")
    same(policy.pause, 8, "after 9 lookups that led to nothing, the pause")


def _serve(blocks: int, overlap: bool) -> None:
    runner, model = toy_runner(blocks, 3, 8)
    scheduler = Scheduler(BlockPool(blocks, BLOCK_SIZE), 3, 8)
    texts = {}
    for index, (prompt, params) in enumerate(crowd()):
        request = request_of(prompt, params)
        request.request_id = str(index)
        texts[request] = prompt + plain_answer(prompt, params, (params.max_tokens or 0) + 4)
    fitful, verifier = Fitful(texts), verifying_runner(runner, 10, blocks)
    core = EngineCore(scheduler, runner, (), overlap)
    loop = SpeculativeCore(core, verifier, 10, fitful, fitful, 4)

    def step() -> None:
        rows = sum(end - start for _, start, end in loop.step())
        require(rows <= 10, f"A step has {rows} rows, and the verifier only 10.")
        for request in scheduler.running:
            require(request.pending >= 1, "A request counts more tokens as computed than it may.")
            most = scheduler.pool.blocks_for(request.max_length - 1)
            require(len(request.blocks) <= most, "A request has KV blocks past its last token.")

    # The second of each pair finds the first's answer in the prefix cache.
    again = {request_of(x[:-6], greedy(2)): x[:-6] for x in texts.values() if len(x) > 14}
    texts |= {each: x + plain_answer(x, greedy(2), 6) for each, x in again.items()}
    for group in ([x for x in texts if x not in again], again):
        for request in group:
            loop.add(request)
        drain(step, lambda: loop.unfinished or core.queue)
    for request, text in texts.items():
        start, stops = request.prompt_length, request.params.stop_token_ids or []
        ends = [i + 1 for i in range(start, request.max_length) if text[i] in stops]
        wanted = text[start : min([request.max_length, *ends])]
        same(request.tokens[start:], wanted, f"the answer to {text[:start]}")
    require_empty(scheduler)
    model.require_valid_inputs()
    stats = loop.stats
    require(0 < stats.accepted_tokens < stats.draft_tokens > stats.drafts > 0, f"Odd: {stats}.")


def _scripted(blocks: int, *requests: Request) -> tuple[SpeculativeCore, Any]:
    """A loop that has launched these prompts, and a mock that is its proposer and its policy."""
    runner, _ = toy_runner(blocks, 3, 8)
    core = EngineCore(Scheduler(BlockPool(blocks, BLOCK_SIZE), 3, 8), runner, (), True)
    script = mock.Mock(pause=0, choose=lambda _, most: most)
    loop = SpeculativeCore(core, verifying_runner(runner, 10, blocks), 10, script, script, 4)
    for request in requests:
        loop.add(request)
    loop.step()
    return loop, script


def _check_one_step() -> None:
    first, second = request_of([1, 2], greedy(20)), request_of([3], greedy(20))
    loop, script = _scripted(20, first, second)
    answer = greedy_answer([1, 2], 6)
    drafts = script.propose.return_value = [wrong(answer[1:5], 2), []]
    with case("two requests, of which the first has a draft of 4 whose third token is wrong"):
        same([chunk[1:] for chunk in loop.step()], [(2, 7), (1, 2)], "the list of chunks' spans")
        same(first.tokens[2:], answer[:4], "the first's answer")
        same((first.computed, second.computed), (5, 2), "the pair of `computed`")
        same(loop.stats, Stats(1, 4, 2), "`stats`")
        yielded = [answer[1:4], second.tokens[-1:]]
        same(script.record.call_args, mock.call([first, second], drafts, yielded), "the record")
    script.propose.return_value = [[], []]
    loop.step()
    same(len(loop.core.queue), 1, "with no draft at all, the number of plain steps in flight")
    same(script.record.call_args.args[1:], ([[], []], [[], []]), "what the policy hears of that")
    loop.reset()
    require(script.reset.called and not loop.unfinished, "Reset the core and the proposer.")


def _check_plain_steps() -> None:
    loop, script = _scripted(20, request_of([1, 2], greedy(12)))
    same(loop.room(), 4, "with one request decoding, the room for a draft")
    loop.rows = 3
    same(loop.room(), 2, "with a verifier of 3 rows, the room for a draft")
    loop.add(request_of([3], greedy(2)))
    same(loop.room(), 0, "with a request that could be admitted, the room for a draft")
    script.pause = 2
    loop.step()
    same((script.pause, len(loop.core.queue)), (1, 1), "a step into a pause of 2, (pause, queue)")
    loop, _ = _scripted(20, request_of(range(12), greedy(9)))
    same(loop.room(), 0, "in the middle of a prompt, the room for a draft")

    loop, script = _scripted(2, request_of([1, 2], greedy(5)), request_of([3], greedy(5)))
    loop.step()
    require(script.pause and not script.propose.called, "With no block for a draft, pause.")
    loop, script = _scripted(9, request_of([1], greedy(9, stop_token_ids=greedy_answer([1], 1))))
    require(not loop.step() and not script.propose.called, "A finished request needs no draft.")


def check_loop() -> None:
    check_lookup()
    check_payoff()
    check_switching()
    _check_one_step()
    _check_plain_steps()
    for blocks, overlap in [(60, True), (9, True), (9, False)]:
        with case(f"a crowd of requests, in {blocks} KV blocks, with {overlap=}"):
            _serve(blocks, overlap)
