"""Shares the event loop between new requests and the streams that are already open.

A burst of requests that were all read at once would stop every stream, and none would reach the
engine until the last had been read. Threads do no better: each time that the loop writes to a
socket, it loses the interpreter lock to them.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

TURN_SECONDS = 0.003
Result = TypeVar("Result")


class Turns:
    """Does pieces of work on the loop, oldest first, and gives the loop back after a short turn."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()

    def submit(self, work: Callable[[], Result]) -> "asyncio.Future[Result]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._take_turn)
        self._waiting.append((work, future := loop.create_future()))
        return future

    def _take_turn(self) -> None:
        ends = time.monotonic() + TURN_SECONDS
        while self._waiting:
            work, future = self._waiting.popleft()
            if not future.cancelled():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
            if self._waiting and time.monotonic() > ends:
                asyncio.get_running_loop().call_soon(self._take_turn)
                return
