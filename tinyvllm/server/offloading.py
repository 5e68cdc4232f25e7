"""Keeps the work on a large body away from the streams.

A thread is not enough: parsing JSON holds the interpreter lock from start to end, and 4 MB take
up to half a second. So a large body goes to a helper process, which the first one starts.
"""

import asyncio
import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from tinyvllm.server.errors import ApiError

LARGE = 32 << 10
Worker = TypeVar("Worker")
Result = TypeVar("Result")


class Offloader(Generic[Worker]):
    """Calls `method(worker, body)`. The helper has a pickled copy of the worker.

    Large bodies wait their turn, and `check` is called when it comes, to raise if it is too late.
    """

    def __init__(self, worker: Worker, check: Callable[[], None]) -> None:
        self.worker, self.check = worker, check
        self._helper: subprocess.Popen[bytes] | None = None
        self._readers = ThreadPoolExecutor(4, "small bodies")  # More would starve the event loop.
        self._courier = ThreadPoolExecutor(1, "large bodies")  # It alone talks to the helper.

    async def run(self, method: Callable[[Worker, bytes], Result], body: bytes) -> Result:
        if len(body) < LARGE:
            return await asyncio.wrap_future(self._readers.submit(method, self.worker, body))
        return await asyncio.wrap_future(self._courier.submit(self._ask, method, body))

    def close(self) -> None:
        if helper := self._helper:
            helper.kill()  # It may be busy, and the courier waiting for it.
        self._courier.submit(self._end_helper).result()

    def _ask(self, method: Callable[[Worker, bytes], Result], body: bytes) -> Result:
        self.check()
        messages: list[object] = [(method, body)]
        is_new = self._helper is None
        if self._helper is None:
            # Not multiprocessing, which would run the user's script again.
            command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
            variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            self._helper = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, env=variables, start_new_session=True
            )
            messages.insert(0, self.worker)
        assert self._helper.stdin and self._helper.stdout
        try:
            self._helper.stdin.writelines(map(pickle.dumps, messages))
            self._helper.stdin.flush()
            result: Result | Exception = pickle.load(self._helper.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._end_helper()
            if not is_new:  # It may have died long before this body came.
                return self._ask(method, body)
            raise ApiError(500, "The process that reads large bodies ended. Try again.") from error
        if isinstance(result, Exception):
            raise result
        return result

    def _end_helper(self) -> None:
        if helper := self._helper:
            self._helper = None
            with contextlib.suppress(OSError), helper:
                helper.kill()


def _help() -> None:
    """Until the pipe closes, which it does however the server ends."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The server may still be draining.
    asked, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    worker = pickle.load(asked)
    gc.collect()
    gc.freeze()
    gc.disable()  # It would walk a body's lists again and again, as they are being made.
    while True:
        method, body = pickle.load(asked)
        try:
            answer = pickle.dumps(method(worker, body))
        except ApiError as error:
            answer = pickle.dumps(error)
        answers.write(answer)
        answers.flush()
        gc.collect()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _help()
