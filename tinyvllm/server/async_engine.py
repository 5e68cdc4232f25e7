"""The thread that steps the engine. Connections send it jobs, and never make it wait."""

import asyncio
import itertools
import logging
import queue
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from tinyvllm.engine.engine import Engine
from tinyvllm.engine.prompts import one_for_each_answer
from tinyvllm.engine.request import Request
from tinyvllm.outputs import Logprobs
from tinyvllm.sampling_params import SamplingParams
from tinyvllm.server.errors import ApiError
from tinyvllm.server.metrics import Metrics


@dataclass
class Update:
    """What one answer has gained."""

    index: int
    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[Logprobs] = field(default_factory=list)
    prompt_logprobs: list[Logprobs | None] | None = None
    cached_tokens: int = 0
    finish_reason: str | None = None
    stop_reason: int | str | None = None

    def absorb(self, later: "Update") -> None:
        self.text += later.text
        self.token_ids += later.token_ids
        self.logprobs += later.logprobs
        self.prompt_logprobs, self.cached_tokens = later.prompt_logprobs, later.cached_tokens
        self.finish_reason, self.stop_reason = later.finish_reason, later.stop_reason


Message = Update | ApiError | None  # None says that the job was accepted.


class Job:
    """One HTTP request: `params.n` answers to each of its prompts."""

    def __init__(self, prompts: Sequence[Sequence[int]], params: SamplingParams) -> None:
        self.prompts, self.params, self.size = prompts, params, len(prompts) * params.n
        self.arrived = time.perf_counter()
        # It has no bound of its own, but can never hold more than the answers' tokens.
        self.messages: asyncio.Queue[Message] = asyncio.Queue()

    async def receive(self) -> Update | None:
        if isinstance(message := await self.messages.get(), ApiError):
            raise message
        return message

    async def updates(self) -> AsyncIterator[Update]:
        unfinished = self.size
        while unfinished:
            if update := await self.receive():
                unfinished -= update.finish_reason is not None
                yield update


@dataclass
class _Answer:
    index: int
    request: Request
    tokens_sent: int
    text_sent: int = 0


class AsyncEngine:
    def __init__(self, engine: Engine, max_queue: int) -> None:
        self.engine, self.metrics = engine, Metrics(engine)
        self.capacity = engine.scheduler.max_running + max_queue
        self.failure: ApiError | None = None
        # These belong to the event loop,
        self._open: set[Job] = set()
        self._load = 0
        # and these to the thread.
        self._answers: dict[Job, list[_Answer]] = {}
        self._outbox: list[tuple[Job, Message]] = []
        self._inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    async def stop(self) -> None:
        self._inbox.put(None)
        await asyncio.to_thread(self._thread.join)

    def check_room(self, size: int = 1) -> None:
        if self.failure:
            raise ApiError(503, str(self.failure))
        if size > self.capacity:
            raise ApiError(400, f"That is {size:,} answers, and the most is {self.capacity:,}", "n")
        if self._load + size > self.capacity:
            raise ApiError(429, f"The queue is full, with {self._load:,} answers. Try again soon.")

    def submit(self, job: Job) -> None:
        """Its first message says whether the engine took it. It must be closed either way."""
        self.check_room(job.size)
        self._open.add(job)
        self._load += job.size
        self._inbox.put(lambda: self._add(job))

    def close(self, job: Job) -> None:
        """Nobody will read any more of it, so whatever is left of it ends."""
        if job in self._open:
            self._open.remove(job)
            self._load -= job.size
            job.messages.put_nowait(ApiError(499, "The client has gone"))
            self._inbox.put(lambda: self._drop(job))

    def _deliver(self, messages: list[tuple[Job, Message]]) -> None:
        for job, message in messages:
            job.messages.put_nowait(message)

    def _fail(self, error: BaseException) -> None:
        self.failure = ApiError(500, f"The engine has failed: {type(error).__name__}: {error}")
        self._deliver([(job, ApiError(500, str(self.failure))) for job in self._open])

    # Everything below runs in the engine's thread.

    def _run(self) -> None:
        try:
            while self._obey():
                with self.engine.lock:  # The program that made the LLM may be using it too.
                    before = self.engine.scheduler.preemptions
                    if self.engine.has_work:
                        self.engine.step()
                    self.metrics.preemptions.inc(self.engine.scheduler.preemptions - before)
                    self._report()
                messages, self._outbox = self._outbox, []
                self._loop.call_soon_threadsafe(self._deliver, messages)
        except BaseException as error:
            logging.getLogger("tinyvllm").exception("The engine has failed")
            self._loop.call_soon_threadsafe(self._fail, error)

    def _obey(self) -> bool:
        """Carry out what has arrived, waiting for something if idle. False means stop."""
        is_idle = not any(self._answers.values())
        for _ in range(max(self._inbox.qsize(), is_idle)):
            if (command := self._inbox.get()) is None:
                return False
            command()
        return True

    def _add(self, job: Job) -> None:
        answers = self._answers[job] = []
        try:
            for prompt, params in itertools.product(job.prompts, one_for_each_answer(job.params)):
                request = self.engine.add(prompt, params)
                answers.append(_Answer(len(answers), request, request.prompt_length))
        except (ValueError, TypeError) as error:
            self._drop(job)
            self._outbox.append((job, ApiError(400, str(error))))
        else:
            self.metrics.prompt_tokens.inc(sum(map(len, job.prompts)))
            self._outbox.append((job, None))

    def _drop(self, job: Job) -> None:
        for answer in self._answers.pop(job, []):
            self.engine.abort(answer.request)
            self.metrics.finished.labels("abort").inc()

    def _report(self) -> None:
        made = 0
        for job, answers in self._answers.items():
            for answer in answers:
                if update := self._news(job, answer):
                    made += len(update.token_ids)
                    self._outbox.append((job, update))
            answers[:] = [each for each in answers if not each.request.finish_reason]
        self.metrics.generation_tokens.inc(made)

    def _news(self, job: Job, answer: _Answer) -> Update | None:
        request = answer.request
        known = len(request.tokens)
        if known == answer.tokens_sent and not request.finish_reason:
            return None
        done = answer.tokens_sent - request.prompt_length
        update = Update(
            answer.index,
            request.text[answer.text_sent :],
            request.tokens[answer.tokens_sent :],
            (request.logprobs or [])[done:],
            request.prompt_logprobs,
            request.cached_tokens or 0,
            request.finish_reason,
            request.stop_reason,
        )
        answer.tokens_sent, answer.text_sent = known, len(request.text)
        if not done:
            self.metrics.first_token.observe(time.perf_counter() - job.arrived)
        if request.finish_reason:
            self.metrics.finished.labels(request.finish_reason).inc()
            self.metrics.latency.observe(time.perf_counter() - job.arrived)
        return update
