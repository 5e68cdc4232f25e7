"""The front end's side: sends jobs to the engine, and hands each step's report out to them."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from typing import TYPE_CHECKING

from tinyvllm.server.answers import Answer
from tinyvllm.server.engine_process import EngineProcess, EngineThread
from tinyvllm.server.errors import ApiError
from tinyvllm.server.jobs import Job, Update
from tinyvllm.server.messages import Abort, Add, Failed, Report, Unpacker, merged, pack
from tinyvllm.server.stats import Stats

if TYPE_CHECKING:
    from tinyvllm.llm import LLM

__all__ = ["AsyncEngine", "Job", "Update"]

_BACKLOG = 256  # Unread updates, shared among the jobs. Sending that many takes a step or two.
_SHUTTING_DOWN = "The server is shutting down"


class AsyncEngine:
    """All of it runs in one event loop, and none of it waits for the engine or for a client."""

    def __init__(self, engine: "LLM | EngineProcess", max_queue: int) -> None:
        self.place = engine if isinstance(engine, EngineProcess) else EngineThread(engine)
        self.model, self.stats = self.place.model, Stats()
        self.capacity = self.model.ready.max_running + max_queue
        self.failure: ApiError | None = None
        self._refusal: str | None = None
        self._open: dict[Job, range] = {}  # With the numbers of its answers.
        self._answers: dict[int, Answer] = {}  # Those that have not ended.
        self._load = self._numbered = 0

    async def start(self) -> None:
        self.failure = self._refusal = None
        reader, self._writer = await asyncio.open_connection(sock=self.place.connect())
        self._listener = asyncio.create_task(self._listen(reader))

    async def stop(self) -> None:
        self.hang_up()
        await asyncio.to_thread(self.place.close)

    async def wait_for_failure(self) -> ApiError:
        await self._listener
        assert self.failure
        return self.failure

    def hang_up(self, reason: str = _SHUTTING_DOWN) -> None:
        self.give_up(503, reason)
        self._listener.cancel()
        self._writer.transport.abort()

    def check_open(self) -> None:
        if self._refusal:
            raise ApiError(503, self._refusal)

    def check_room(self, size: int = 1) -> None:
        self.check_open()
        if self._load + size > self.capacity:
            raise ApiError(429, f"The queue is full, with {self._load:,} answers. Try again soon.")

    def submit(self, job: Job) -> None:
        """`job.receive` says whether the engine took it. It must be closed either way."""
        self.check_room(job.size)
        if job.params.stop and not self.model.tokenizer:
            raise ApiError(
                400, "With skip_tokenizer_init=True there is no text, so no stop strings"
            )
        textless = dataclasses.replace(job.params, detokenize=False, stop=None)
        numbers = range(self._numbered, self._numbered + job.size)
        self._send(Add(numbers.start, [*map(list, job.prompts)], textless))
        self._open[job], self._numbered, self._load = numbers, numbers.stop, self._load + job.size
        self._answers |= {each: Answer(job, i, self.model) for i, each in enumerate(numbers)}

    def abort(self, job: Job) -> None:
        """End whatever is left of it. Its reader is told so, by a finish_reason of "abort"."""
        if numbers := [each for each in self._open.get(job, ()) if each in self._answers]:
            self._send(Abort(numbers))

    def close(self, job: Job) -> None:
        """Nobody will read any more of it."""
        if job in self._open:
            self.abort(job)
            del self._open[job]
            self._load -= job.size
            job.fail(ApiError(499, "The client has gone"))

    def give_up(self, status: int = 503, reason: str = _SHUTTING_DOWN) -> None:
        """Every unfinished job ends with this error, and no other is taken."""
        self._refusal = self._refusal or reason
        for job in list(self._open):
            job.fail(ApiError(status, reason))
            self.close(job)
        self._answers.clear()

    def _send(self, message: Add | Abort) -> None:
        if not self._writer.is_closing():
            self._writer.write(pack(message))

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            reason = await self._read_reports(reader) or await asyncio.to_thread(self.place.fate)
        except Exception as error:  # A fault of ours must not leave every client waiting.
            logging.getLogger("tinyvllm").exception("The engine's report could not be handled")
            reason = f"{type(error).__name__}: {error}"
        self.failure = ApiError(500, f"The engine has failed: {reason}")
        self.give_up(500, str(self.failure))

    async def _read_reports(self, reader: asyncio.StreamReader) -> str | None:
        unpacker = Unpacker()
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                reports = unpacker.feed(data)
                last = reports.pop() if reports and isinstance(reports[-1], Failed) else None
                if len(reports) > 1 and len(reports) * len(self._open) > _BACKLOG:
                    self._hand_out(merged(reports), len(reports))  # Their updates would merge too.
                else:
                    for report in reports:
                        self._hand_out(report, 1)
                if last:
                    return str(last.reason)
        return None

    def _hand_out(self, report: Report, steps: int) -> None:
        now, answers, stats = time.monotonic(), self._answers, self.stats
        stats.gauges, stopped = report.gauges, []
        backlog = _BACKLOG // max(1, len(self._open))
        for first, error in report.verdicts.items():
            if first in answers:
                self._judge(first, error)
        for number, tokens in report.tokens.items():
            if not (answer := answers.get(number)):  # It has met a stop string already.
                continue
            if number in report.began:
                answer.begin(report.began[number])
            update = answer.extend(tokens, report.logprobs.get(number, []))
            if number in report.ended:
                if not isinstance(update.stop_reason, str):  # The engine knows all other reasons.
                    update.finish_reason, update.stop_reason = report.ended[number]
            elif update.finish_reason:
                stopped.append(number)
            stats.record(answer, update, now, steps)
            answer.job.put(update, backlog)
            if update.finish_reason:
                del answers[number]
        stats.end_steps(steps)
        if stopped:
            self._send(Abort(stopped))

    def _judge(self, first: int, error: Exception | None) -> None:
        job = self._answers[first].job
        if error is None:
            self.stats.accept(job)
            job.accept()
            return
        for number in range(first, first + job.size):
            del self._answers[number]
        refusal = ApiError(400, str(error))
        refusal.__cause__ = error
        job.fail(refusal)
