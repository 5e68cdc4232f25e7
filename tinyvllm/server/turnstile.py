"""Shares the event loop between a burst of new requests and the streams that are already open."""

import asyncio
from collections import deque

from starlette.types import ASGIApp, Receive, Scope, Send

EACH_TURN = 6  # A new request costs the loop about as much as 25 events.


class Turnstile:
    """Lets a few requests in for each turn of the loop, oldest first.

    The loop would otherwise take every request of a burst through each stage before the next. No
    stream would move meanwhile, and the GPU would get the first prompt only with the last.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.entered = app, 0
        self.waiting: deque[asyncio.Future[None]] = deque()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self.entered < EACH_TURN:
                self.count_one()
            else:
                self.waiting.append(let_in := asyncio.get_running_loop().create_future())
                await let_in
        await self.app(scope, receive, send)

    def count_one(self) -> None:
        if not self.entered:
            asyncio.get_running_loop().call_soon(self.next_turn)
        self.entered += 1

    def next_turn(self) -> None:
        self.entered = 0
        while self.waiting and self.entered < EACH_TURN:
            if not (let_in := self.waiting.popleft()).cancelled():
                let_in.set_result(None)
                self.count_one()
