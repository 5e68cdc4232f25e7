"""Turns a job's updates into OpenAI's JSON: one object, or a stream of events."""

import asyncio
import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from json.encoder import encode_basestring_ascii as quoted

from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.outputs import Logprobs
from tinyvllm.server.async_engine import Job, Update
from tinyvllm.server.encoding import encoded
from tinyvllm.server.errors import ApiError
from tinyvllm.server.orders import Order
from tinyvllm.server.protocol import Json
from tinyvllm.server.scores import Scores, of_prompt
from tinyvllm.server.tool_calls import CallParser


class Reply(ABC):
    prefix: str
    kinds: tuple[str, str]  # The `object` of a whole reply, and of a chunk.

    def __init__(self, order: Order, model: str, tokenizer: Tokenizer | None) -> None:
        self.order, self.tokenizer = order, tokenizer
        self.job = Job(order.prompts, order.params)
        self.heading = {
            "id": f"{self.prefix}-{order.request_id or uuid.uuid4().hex}",
            "created": int(time.time()),
            "object": self.kinds[order.stream],
            "model": model,
        }
        self.made = [0] * self.job.size
        self.begun: set[int] = set()
        self.firsts: dict[int, Update] = {}  # Of each prompt. Only its first answer scores it.
        self.scores: dict[int, Scores] = {}

    @abstractmethod
    def contents(self, update: Update, is_first: bool) -> list[Json]:
        """The fields of a choice that differ between the routes. A stream may need several."""

    @abstractmethod
    def plain(self, text: str) -> Json:
        """Those fields, for a piece of a stream that has only text."""

    def about_prompt(self, number: int) -> Json:
        order = self.order
        scores = self.prompt_scores(number) if order.shows_prompt_logprobs else []
        return {
            "prompt_token_ids": order.prompts[number] if order.shows_ids else None,
            "prompt_logprobs": of_prompt(scores) if scores and not order.stream else None,
        }

    def prompt_scores(self, number: int) -> list[Logprobs | None]:
        return (self.firsts[number].prompt_logprobs or []) if number in self.firsts else []

    def scores_for(self, index: int, previous: int | None) -> Scores:
        if index not in self.scores:
            self.scores[index] = Scores(self.tokenizer, self.order.spells_ids, previous)
        return self.scores[index]

    def choices(self, update: Update) -> list[Json]:
        if update.finish_reason == "error":
            raise ApiError(500, f"The answer could not be finished: {update.stop_reason}")
        number, answer = divmod(update.index, self.job.params.n)
        if answer == 0:
            self.firsts.setdefault(number, update)
        found = self.contents(update, update.index not in self.begun)
        self.begun.add(update.index)
        self.made[update.index] += len(update.token_ids)
        found = [_choice(update.index, each) for each in found]
        found[-1] |= {"finish_reason": update.finish_reason, "stop_reason": update.stop_reason}
        if self.order.shows_ids or not self.order.stream:
            found[-1]["token_ids"] = update.token_ids if self.order.shows_ids else None
        return found

    def usage(self) -> Json:
        cached = sum(each.cached_tokens for each in self.firsts.values())
        counts = _counts(sum(map(len, self.job.prompts)), sum(self.made))
        return counts | {"prompt_tokens_details": {"cached_tokens": cached}}

    async def whole(self) -> bytes:
        answers = [Update(index) for index in range(self.job.size)]
        async for update in self.job.updates():
            answers[update.index].absorb(update)
        choices = []
        for answer in answers:
            choices += self.choices(answer)
            await asyncio.sleep(0)
        found = {"choices": choices, "usage": self.usage()}
        return await encoded(self.heading | found | self.opening())

    def opening(self) -> Json:
        """More fields for a whole reply, or for the first event of a stream."""
        return {}

    async def events(self) -> AsyncIterator[bytes]:
        """Nearly every event differs from the one before in its text alone. So the JSON around
        that text is made once for each answer, and an event then costs one concatenation."""
        order, made = self.order, self.made
        has_more = order.shows_ids or order.usage_throughout or order.params.logprobs is not None
        around: dict[int, list[str]] = {}
        unfinished, ending = self.job.size, b""  # The last events leave in one write.
        try:
            async for update in self.job.updates():
                if not update.finish_reason and (ends := around.get(update.index)):
                    made[update.index] += len(update.token_ids)
                    yield f"{ends[0]}{quoted(update.text)}{ends[1]}".encode()
                    continue
                if not (unfinished := unfinished - bool(update.finish_reason)):
                    ending = await self._in_full(update)
                    continue
                yield await self._in_full(update)
                if not (has_more or order.calls or update.finish_reason):
                    choice = _choice(update.index, self.plain("\0"))
                    blank = _event(self.heading | {"choices": [choice]})
                    around[update.index] = blank.rsplit(quoted("\0"), 1)
            if order.usage_at_end:
                ending += _event(self.heading | {"choices": [], "usage": self.usage()}).encode()
        except ApiError as error:  # The status line has gone already.
            ending = _event(error.body).encode()
        yield ending + b"data: [DONE]\n\n"

    async def _in_full(self, update: Update) -> bytes:
        is_first = update.index not in self.begun
        is_long = len(update.logprobs) > 16 or (is_first and self.order.echoes)
        heading = self.heading if self.begun else self.heading | self.opening()
        choices, more = self.choices(update), {}
        if self.order.usage_throughout:
            prompt = self.order.prompts[update.index // self.job.params.n]
            more["usage"] = _counts(len(prompt), self.made[update.index])
        events = [heading | {"choices": [each]} | more for each in choices]
        if is_long and self.order.params.logprobs is not None:
            return b"".join([b"data: %b\n\n" % await encoded(each) for each in events])
        return "".join(map(_event, events)).encode()


class Completion(Reply):
    prefix, kinds = "cmpl", ("text_completion", "text_completion")

    def plain(self, text: str) -> Json:
        return {"text": text}

    def contents(self, update: Update, is_first: bool) -> list[Json]:
        order, number = self.order, update.index // self.job.params.n
        if order.only_echo:
            update.text, update.token_ids, update.logprobs = "", [], []
            update.finish_reason, update.stop_reason = "length", None
        echoes, prompt = is_first and order.echoes, order.prompts[number]
        found = self.plain(order.echoes[number] + update.text if echoes else update.text)
        if order.params.logprobs is not None:
            ids, scores = update.token_ids, list[Logprobs | None](update.logprobs)
            if echoes:
                ids, scores = prompt + ids, self.prompt_scores(number) + scores
            own = self.scores_for(update.index, None if echoes else prompt[-1])
            found["logprobs"] = own.of_completion(ids, scores, found["text"])
        if not order.stream or (is_first and order.shows_ids):
            found |= self.about_prompt(number)
        return [found]


class Chat(Reply):
    prefix, kinds = "chatcmpl", ("chat.completion", "chat.completion.chunk")

    def __init__(self, order: Order, model: str, tokenizer: Tokenizer | None) -> None:
        super().__init__(order, model, tokenizer)
        self.parsers: dict[int, CallParser] = {}

    def plain(self, text: str) -> Json:
        return {"delta": {"content": text}}

    def opening(self) -> Json:
        return self.about_prompt(0) | {"prompt_text": self.order.prompt_text}

    def contents(self, update: Update, is_first: bool) -> list[Json]:
        order = self.order
        deltas = self._with_calls(update) if order.calls else [{"content": update.text}]
        if is_first and order.echoes:
            deltas.insert(0, {"content": order.echoes[0]})
        if not order.stream:
            found = [{"message": self._message(deltas)}]
        else:
            found = [{"delta": delta} for delta in deltas or [{}]]
            if is_first:
                found[0]["delta"] = {"role": order.role} | found[0]["delta"]
        if (count := order.params.logprobs) is not None:
            own = self.scores_for(update.index, order.prompts[0][-1])
            found[-1]["logprobs"] = own.of_chat(update.token_ids, update.logprobs, count)
        return found

    def _with_calls(self, update: Update) -> list[Json]:
        """Clients expect each event to hold content or a part of one call, and not both."""
        order = self.order
        assert order.calls
        if not (parser := self.parsers.get(update.index)):
            parser = CallParser(order.calls, order.stream, order.parallel_calls)
            self.parsers[update.index] = parser
        pieces = parser.push(update.text, is_last=bool(update.finish_reason))
        if parser.calls and update.finish_reason == "stop" and not order.calls.named:
            update.finish_reason = "tool_calls"
        return [{"content": x} if isinstance(x, str) else {"tool_calls": [x]} for x in pieces]

    def _message(self, deltas: list[Json]) -> Json:
        text = "".join(delta.get("content", "") for delta in deltas)
        message: Json = {"role": self.order.role, "content": text, "refusal": None}
        message["reasoning"] = None  # Programs written for vLLM read it.
        if calls := [call for delta in deltas for call in delta.get("tool_calls", ())]:
            message["tool_calls"] = [{k: v for k, v in x.items() if k != "index"} for x in calls]
            if not (text or self.order.must_call):
                message["content"] = None
        return message


def _choice(index: int, content: Json) -> Json:
    return {"index": index, "logprobs": None, **content, "finish_reason": None, "stop_reason": None}


def _counts(asked: int, made: int) -> Json:
    return {"prompt_tokens": asked, "completion_tokens": made, "total_tokens": asked + made}


def _event(content: Json) -> str:
    return f"data: {json.dumps(content, default=list)}\n\n"
