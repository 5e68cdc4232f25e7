"""The loop, the pacer and the guides, by a clock that moves only for pretended work."""

from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import llguidance
import pytest

from tinyvllm import SamplingParams
from tinyvllm.engine import pacing
from tinyvllm.engine.block_pool import BlockPool
from tinyvllm.engine.core import EngineCore
from tinyvllm.engine.request import Request
from tinyvllm.engine.scheduler import Scheduler
from tinyvllm.engine.step import StepOutput
from tinyvllm.sampling import guide, masking_ahead
from tinyvllm.sampling.grammars import Grammar
from tinyvllm.sampling.guide import Guide
from tinyvllm.sampling.lark import trie_of

STEP, HOST, STEPS = 1.5e-3, 1e-3, 200  # The loop has half a millisecond to spare in each step.
QUICK, SLOW, SLOWER = 3e-5, 1e-3, 2e-2
TRIE = trie_of([b"a", b"b"], [])


class Matcher:
    """Like llguidance's, it waits while a helper has any other matcher of its grammar."""

    def __init__(self, machine, seconds, lock=None):
        self.machine, self.seconds, self.lock = machine, seconds, lock or SimpleNamespace(until=0)
        self.real = llguidance.LLMatcher(TRIE, "start: /[ab]+/")
        self.is_error = self.real.is_error

    def deep_copy(self):
        return Matcher(self.machine, self.seconds, self.lock)

    def try_consume_tokens(self, tokens):
        self.machine.pass_until(self.lock.until)
        return self.real.try_consume_tokens(tokens)

    def compute_bitmask(self):
        self.machine.pass_until(max(self.machine.now, self.lock.until) + self.seconds)
        return self.real.compute_bitmask()


class Machine:
    """The clock, the card, and as many helpers as are wanted."""

    def __init__(self):
        self.now = self.free_at = 0.0
        self.jobs, self.started = [], 0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.pass_until(self.now + seconds)

    def pass_until(self, then):
        self.now = max(self.now, then)
        for end, job, result in self.jobs:
            if end <= self.now:
                job.set_result(result)
        self.jobs = [each for each in self.jobs if each[0] > self.now]

    def submit(self, fill):
        began, result, end, job = self.now, fill(), self.now, Future()
        job.result = lambda: (self.pass_until(end), result)[1]
        self.now, self.started = began, self.started + 1
        self.jobs.append((end, job, result))
        return job

    def unsafe_compute_mask_ptr(self, matchers, *_):
        for matcher, _ in matchers:
            matcher.lock.until = max(matcher.lock.until, self.now) + matcher.seconds
        self.now = max(matcher.lock.until for matcher, _ in matchers)

    def launch(self, step):
        self.sleep(HOST)
        done = max(self.free_at, self.now) + STEP
        for row in step.sampling:
            if row.params.guide:
                row.params.guide.mask([0] * (row.position - row.prompt_length), ())
        self.free_at = done = max(done, self.now)
        return lambda: (self.pass_until(done), StepOutput([[0]] * len(step.sampling), {}, []))[1]


def run(plain, families):
    """Each family is a grammar: what a mask takes, and how many requests have it."""
    machine, guides = Machine(), [None] * plain
    for seconds, count in families:
        grammar = Grammar(Matcher(machine, seconds), bytes(4), seconds)
        guides += [Guide(2, grammar) for _ in range(count)]
    core = EngineCore(Scheduler(BlockPool(2000, 16), 64, 512), machine, (), True)
    requests = [Request("", [1], 1, 999, SamplingParams(), 0) for _ in guides]
    with (
        mock.patch.object(pacing, "time", machine),
        mock.patch.object(guide, "time", machine),
        mock.patch.multiple(masking_ahead, time=machine, THREADS=8),
        mock.patch.multiple(masking_ahead, _helpers=lambda: machine, _library=lambda *_: machine),
    ):
        for request, each in zip(requests, guides, strict=True):
            request.params.guide = each
            core.add(request)
            core.step()  # So that they are out of step with each other.
        began, before = machine.now, [each.length for each in requests]
        for _ in range(STEPS):
            core.step()
    made = [each.length - length for each, length in zip(requests, before, strict=True)]
    return SimpleNamespace(seconds=machine.now - began, made=made, jobs=machine.started)


@pytest.mark.parametrize(
    "families",
    [
        [(SLOW, 1)],
        [(SLOW, 8)],
        [(SLOW, 32)],
        [(SLOW, 1)] * 32,
        [(QUICK, 32)],
        [(SLOW, 4), (QUICK, 28)],
        [(SLOWER, 3), (SLOW, 8), (SLOW, 8), (QUICK, 8)],
    ],
)
def test_plain_requests_lose_no_time_and_the_others_go_on(families):
    found = run(1, families)
    assert found.made[0] == STEPS
    assert found.seconds < 1.02 * STEPS * STEP
    slowest = max(seconds * count for seconds, count in families)
    assert min(found.made) >= STEPS * STEP // (2 * slowest + 6 * STEP)
    assert found.jobs < STEPS / 2  # Each takes the interpreter lock from the loop, twice.


@pytest.mark.parametrize("families", [[(QUICK, 32)], [(SLOW, 8), (QUICK, 8)]])
def test_with_no_plain_request_nobody_sits_out(families):
    assert set(run(0, families).made) == {STEPS}


def test_with_no_plain_request_the_slowest_masks_are_made_without_a_pause():
    found = run(0, [(SLOWER, 4)])
    assert sum(found.made) * SLOWER > 0.9 * found.seconds


def test_a_job_of_several_grammars_takes_no_slow_mask_for_a_quick_one():
    slow = [mock.Mock(grammar="slow", peak=SLOW) for _ in range(2)]
    quick = [mock.Mock(grammar="quick", peak=SLOW) for _ in range(20)]
    shares = masking_ahead._shares(slow + quick, 2 * SLOW)
    assert (shares[slow[0]], shares[quick[0]]) == pytest.approx((SLOW, SLOW / 10))
    assert masking_ahead._shares(slow, 2 * SLOWER)[slow[0]] == SLOWER


def test_with_no_plain_request_the_slowest_grammars_run_side_by_side():
    found = run(0, [(6e-3, 1)] * 16)
    assert sum(found.made) * 6e-3 > 8 * found.seconds
