"""A burst of new requests is read in order, and the open streams go on meanwhile."""

import asyncio
import time

import pytest

from tinyvllm.server.offloading import Offloader
from tinyvllm.server.turns import TURN_SECONDS, Turns


def test_the_first_of_a_burst_goes_on_before_the_rest_are_read():
    seen = []

    def read(_, body):
        time.sleep(1.1 * TURN_SECONDS)
        seen.append(b"read " + body)

    async def request(offloader, body):
        await offloader.run(read, body)
        seen.append(b"sent " + body)

    async def burst():
        offloader = Offloader(None, lambda: None)
        await asyncio.gather(*(request(offloader, body) for body in (b"a", b"b", b"c")))

    asyncio.run(burst())
    assert b", ".join(seen) == b"read a, sent a, read b, sent b, read c, sent c"


def test_quick_pieces_share_a_turn(monkeypatch):
    """One for each turn of a busy loop would keep a newcomer waiting for seconds."""
    monkeypatch.setattr("tinyvllm.server.turns.TURN_SECONDS", 60)

    async def burst():
        turns = Turns()
        futures = [turns.submit(int) for _ in range(100)]
        await asyncio.sleep(0)
        return [each.done() for each in futures]

    assert asyncio.run(burst()) == [True] * 100


def test_a_fault_or_a_client_that_has_left_holds_up_nobody():
    async def burst():
        turns, done = Turns(), []
        faulty, gone = turns.submit(lambda: int("x")), turns.submit(lambda: done.append(1))
        gone.cancel()
        assert await turns.submit(lambda: 7) == 7 and not done
        with pytest.raises(ValueError, match="'x'"):
            await faulty

    asyncio.run(asyncio.wait_for(burst(), 30))
