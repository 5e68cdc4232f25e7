"""What keeps the streams moving when many requests begin or end at once."""

import asyncio
import sys
from unittest import mock

import pytest

from tests.driving import greedy, python
from tests.server.stressing import until
from tinyvllm import LLM
from tinyvllm.server import async_engine
from tinyvllm.server.async_engine import AsyncEngine, Job, Update
from tinyvllm.server.messages import Began, Gauges, Report, merged
from tinyvllm.server.stats import Histogram
from tinyvllm.server.turnstile import EACH_TURN, Turnstile


def entered_by_turn(count, leaving=()):
    turns = [[]]

    async def app(scope, receive, send):
        turns[-1].append(scope["number"])

    async def burst():
        gate = Turnstile(app)
        scopes = ({"type": "http", "number": n} for n in range(count))
        tasks = [asyncio.create_task(gate(scope, None, None)) for scope in scopes]
        for _ in range(count):
            await asyncio.sleep(0)
            turns.append([])
            for number in leaving:
                tasks[number].cancel()

    asyncio.run(burst())
    return [each for each in turns if each]


def test_a_burst_is_let_in_a_few_at_a_time_and_in_order():
    turns = entered_by_turn(3 * EACH_TURN + 1)
    assert [*map(len, turns)] == [EACH_TURN] * 3 + [1]
    assert [n for turn in turns for n in turn] == [*range(3 * EACH_TURN + 1)]


def test_a_request_that_is_cancelled_in_the_queue_holds_up_nobody():
    turns = entered_by_turn(2 * EACH_TURN + 1, leaving=[EACH_TURN + 1])
    assert [*map(len, turns)] == [EACH_TURN] * 2 and turns[1][-1] == 2 * EACH_TURN


def test_merged_reports_lose_nothing_and_keep_their_order():
    began, refusal = Began(1.0, 9, 0, None), ValueError("no")
    whole = merged(
        [
            Report({0: None, 1: refusal}, {}, {}, {}, {}, Gauges(0)),
            Report({2: None}, {0: began}, {0: [5]}, {0: ["a"]}, {}, Gauges(1)),
            Report(
                {}, {2: began}, {0: [6, 7], 2: [8]}, {0: ["b", "c"]}, {0: ("stop", 7)}, Gauges(2)
            ),
        ]
    )
    assert whole == Report(
        {0: None, 1: refusal, 2: None},
        {0: began, 2: began},
        {0: [5, 6, 7], 2: [8]},
        {0: ["a", "b", "c"]},
        {0: ("stop", 7)},
        Gauges(2),
    )


def test_steps_that_were_merged_are_still_counted_one_by_one():
    histogram = Histogram("", (0.01, 0.1))
    histogram.observe(0.032, 4)
    assert (histogram.counts, histogram.sum) == ([4, 0, 0], 0.032)


def test_a_front_end_that_has_fallen_behind_gives_the_same_answers(talking_folder, monkeypatch):
    """The loop is held until the engine has finished, so every report is waiting for it."""
    monkeypatch.setattr(async_engine, "_BACKLOG", 0)
    llm, prompt = LLM(talking_folder, num_gpu_blocks_override=16), [5, 6, 7]
    settings = {"ignore_eos": True, "logprobs": 1, "allowed_token_ids": [*range(1, 99)]}
    text = llm.generate([prompt], greedy(12, **settings), use_tqdm=False)[0].outputs[0].text
    params = [greedy(12, **settings), greedy(12, stop=text[5:8], **settings)]
    wanted = [x.outputs[0] for x in llm.generate([prompt] * 2, params, use_tqdm=False)]
    assert [each.finish_reason for each in wanted] == ["length", "stop"]

    async def run():
        engine, jobs = AsyncEngine(llm, 8), [Job([prompt], each) for each in params]
        await engine.start()
        with mock.patch.object(llm.engine, "add", wraps=llm.engine.add) as add:
            for job in jobs:
                engine.submit(job)
            until(lambda: add.call_count == 2 and not llm.engine.has_work, "the engine to finish")
        found = [Update(0) for _ in jobs]
        for whole, job in zip(found, jobs, strict=True):
            async for update in job.updates():
                whole.absorb(update)
        await engine.stop()
        return found, engine.stats

    found, stats = asyncio.run(run())
    for ours, alone in zip(found, wanted, strict=True):
        assert (ours.text, ours.token_ids) == (alone.text, list(alone.token_ids))
        assert (ours.finish_reason, len(ours.logprobs)) == (
            alone.finish_reason,
            len(alone.logprobs),
        )
    gaps = sum(len(each.token_ids) - 1 for each in wanted)
    assert sum(stats.inter_token_latency_seconds.counts) == gaps


WAVES = """
import gc
from tinyvllm.server.running import quiet_the_collector

def full_collections():
    before = gc.get_stats()[2]["collections"]
    for _ in range(12):
        open_requests = [[] for _ in range(200_000)]
    return gc.get_stats()[2]["collections"] - before

usual = full_collections()
quiet_the_collector()
print(usual, full_collections())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="its collector has other generations")
def test_waves_of_requests_seldom_cause_a_full_collection():
    usual, quieted = map(int, python("-c", WAVES).stdout.split()[-2:])
    assert 0 < quieted < usual / 2
