"""Puts the app on a socket, and takes it off again."""

import asyncio
import contextlib
import gc
import logging
import socket
import threading
import time
from collections.abc import Iterator
from types import FrameType

import uvicorn
from fastapi import FastAPI

from tinyvllm.server.async_engine import AsyncEngine

_LAST_WORDS_SECONDS = 2  # For clients to read their error, once the drain has run out.


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each token leaves at once.
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def quiet_the_collector() -> None:
    """A full garbage collection stops every stream for several steps, and finds next to nothing.

    So it is spared FastAPI's modules, and runs a tenth as often: once in some 2,000 requests.
    """
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 100)


def _is_news(record: logging.LogRecord) -> bool:
    """asyncio warns when a backlog is written to a client that has just left."""
    return record.msg != "socket.send() raised exception."


class Server(uvicorn.Server):
    """When its patience ends, uvicorn cuts connections. This ends their jobs before that."""

    def __init__(self, app: FastAPI, drain_seconds: int, stops_with_engine: bool = False) -> None:
        # uvloop accepts one connection in each turn, so with 256 streams a newcomer waits seconds.
        super().__init__(uvicorn.Config(app, log_level="warning", loop="asyncio"))
        logging.getLogger("asyncio").addFilter(_is_news)
        self.engine: AsyncEngine = app.state.engine
        self.drain_seconds, self.stops_with_engine = drain_seconds, stops_with_engine

    async def on_tick(self, counter: int) -> bool:
        is_pointless = self.stops_with_engine and self.engine.failure is not None
        return await super().on_tick(counter) or is_pointless

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if self.force_exit:  # A second Ctrl-C.
            self.force_exit, self.drain_seconds = False, 0

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        began, draining = time.monotonic(), asyncio.create_task(super().shutdown(sockets))
        while not (draining.done() or self.engine.failure):
            if time.monotonic() - began >= self.drain_seconds:
                break
            await asyncio.wait([draining], timeout=0.05)
        self.engine.give_up()
        await asyncio.wait([draining], timeout=_LAST_WORDS_SECONDS)
        for connection in list(self.server_state.connections):  # These do not read, or send.
            connection.transport.abort()
        await draining


@contextlib.contextmanager
def in_background(app: FastAPI, drain_seconds: int = 5) -> Iterator[str]:
    """Serve on a free port of this machine while the block runs, and yield the address."""
    server = Server(app, drain_seconds)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise RuntimeError("The server did not start")
                time.sleep(0.01)
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()
