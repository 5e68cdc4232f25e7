"""What keeps the streams moving when many requests begin or end at once."""

import asyncio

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
