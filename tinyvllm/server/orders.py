"""Reads a body, refuses it if it is bad, and tokenizes it. None of this needs the engine."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jinja2
from pydantic import TypeAdapter, ValidationError

from tinyvllm.engine.detokenizer import Detokenizer
from tinyvllm.engine.prompts import check_params, needed, one_for_each_answer
from tinyvllm.loading.defaults import recommended_sampling
from tinyvllm.sampling_params import SamplingParams
from tinyvllm.server import protocol
from tinyvllm.server.conversations import chat_text, count_parts, last_words
from tinyvllm.server.errors import ApiError
from tinyvllm.server.forms import Form, asked_form, chat_form
from tinyvllm.server.model import ServedModel
from tinyvllm.server.protocol import Generating, Json, read_json
from tinyvllm.server.tool_calls import FORMATS, CallFormat

Kind = TypeVar("Kind", bound=protocol.Body)
_NUMBERS = TypeAdapter(protocol.Many[float])
# The engine goes through these lists once for each answer, between two steps.
_MOST_IN_ALL = {"bad_words": 20_000, "allowed_token_ids": 1_000_000}


@dataclass
class Order:
    """A request that has passed its checks: what the engine must do, and the reply must show."""

    prompts: list[list[int]]
    params: SamplingParams
    request_id: str
    stream: bool
    usage_at_end: bool
    usage_throughout: bool
    shows_ids: bool
    spells_ids: bool
    shows_prompt_logprobs: bool
    echoes: list[str] = field(default_factory=list)  # One for each prompt, or none.
    only_echo: bool = False
    role: str = "assistant"
    prompt_text: str | None = None
    calls: CallFormat | None = None
    must_call: bool = False
    parallel_calls: bool = True


class Reader:
    """Each public method takes a route's body. They may run in any thread or process."""

    def __init__(
        self, model: ServedModel, name: str, most_answers: int, parser: str | None
    ) -> None:
        if parser not in (None, *FORMATS):
            raise ValueError(f"The tool call parser must be one of {[*FORMATS]}, not {parser!r}")
        self.model, self.name, self.most_answers = model, name, most_answers
        self.native = FORMATS[parser] if parser else None
        self.defaults = recommended_sampling(model.folder)

    def completion(self, raw: bytes) -> Order:
        with _refusing():
            body = self._body(protocol.CompletionBody, read_json(raw))
            given: Sequence[Any] = body.prompt
            if isinstance(given, str) or not given or isinstance(given[0], int):
                given = [given]
            settings: Json = {"logprobs": body.logprobs}
            if body.echo and body.prompt_logprobs is None:
                settings["prompt_logprobs"] = body.logprobs
            # Scoring a text is spelled max_tokens=0. The engine must draw one, and it is dropped.
            if only_echo := body.echo and body.max_tokens == 0:
                settings["max_tokens"] = 1
            if body.echo and body.logprobs is not None and body.n > 1 and body.stream:
                raise ValueError("echo with logprobs cannot be streamed when n is more than 1")
            params = self._params(body, len(given), asked_form(body), self.defaults, settings)
            prompts = [self._ids(each, body, body.add_special_tokens, "prompt") for each in given]
            order = _order(body, prompts, params)
            if body.echo:
                is_whole = body.truncate_prompt_tokens is None
                order.only_echo = only_echo
                order.echoes = [
                    each if isinstance(each, str) and is_whole else self._spelled(ids, only_echo)
                    for each, ids in zip(given, prompts, strict=True)
                ]
            return order

    def chat(self, raw: bytes) -> Order:
        with _refusing():
            body = self._body(protocol.ChatBody, read_json(raw))
            if body.top_logprobs and not body.logprobs:
                raise ApiError(400, "top_logprobs needs logprobs=true", "top_logprobs")
            if body.max_completion_tokens is not None:
                body.max_tokens = body.max_completion_tokens
            form = chat_form(body, self.native, self._is_text)
            settings: Json = {"logprobs": body.top_logprobs if body.logprobs else None}
            if form.calls and not self._is_text(form.calls.opening):
                settings["skip_special_tokens"] = False
            params = self._params(body, 1, form, {"max_tokens": None} | self.defaults, settings)
            text = self._chat_text(body)
            order = _order(
                body, [self._ids(text, body, body.add_special_tokens, "messages")], params
            )
            if body.continue_final_message:
                order.role = body.messages[-1]["role"]
            if body.echo and body.messages[-1]["role"] == order.role:
                order.echoes = [last_words(body)]
            order.prompt_text = text if body.return_prompt_text else None
            order.calls, order.must_call = form.calls, form.must_call
            order.parallel_calls = body.parallel_tool_calls
            return order

    def tokenize(self, raw: bytes) -> str:
        with _refusing():
            given, tokenizer = read_json(raw), needed(self.model.tokenizer)
            body: protocol.TokenizeChat | protocol.TokenizeText
            if "messages" in given:
                text = self._chat_text(body := self._body(protocol.TokenizeChat, given))
            else:
                text = (body := self._body(protocol.TokenizeText, given)).prompt
            ids = self.model.encode(text, body.add_special_tokens)
        names = [*map(tokenizer.library.id_to_token, ids)] if body.return_token_strs else None
        limit = {"max_model_len": self.model.max_model_len}
        return json.dumps({"count": len(ids), **limit, "tokens": ids, "token_strs": names})

    def detokenize(self, raw: bytes) -> str:
        with _refusing():
            ids = self._body(protocol.DetokenizeBody, read_json(raw)).tokens
            self._check_vocabulary(ids, "tokens")
            return json.dumps({"prompt": needed(self.model.tokenizer).decode(ids, False)})

    def check_name(self, name: str) -> None:
        if name and name != self.name:
            message = f"There is no model {name!r:.200}; use {self.name!r}"
            raise ApiError(404, message, "model", "model_not_found")

    def _body(self, kind: type[Kind], given: Json) -> Kind:
        body = kind.check(given)
        self.check_name(body.model)
        return body

    def _params(
        self, body: Generating, prompts: int, form: Form, defaults: Json, settings: Json
    ) -> SamplingParams:
        if body.prompt_logprobs and body.stream:
            raise ApiError(400, "prompt_logprobs cannot be streamed", "prompt_logprobs")
        for name in ("stop_token_ids", "allowed_token_ids"):
            self._check_vocabulary(getattr(body, name) or [], name)
        others: Json = {"logit_bias": self._biases(body), "structured_outputs": form.constraint}
        params = SamplingParams(**defaults | body.sampling() | others | settings)
        if (size := prompts * params.n) > self.most_answers:
            message = f"That is {size:,} answers, and the most is {self.most_answers:,}"
            raise ApiError(400, message, "n")
        for name, most in _MOST_IN_ALL.items():
            if size * len(getattr(params, name) or []) > most:
                message = f"{name} is too long for {size:,} answers: the most is {most:,} in all"
                raise ApiError(400, message, name)
        # The engine would refuse these too, but only after the prompts had been copied to it.
        if params.temperature == 0:
            one_for_each_answer(params)
        # Only the engine compiles grammars. Here, the first would stop every stream.
        free = replace(params, n=1, structured_outputs=None, bad_words=None, allowed_token_ids=None)
        check_params(free, self.model.vocab_size, self.model.tokenizer)
        return params

    def _biases(self, body: Generating) -> dict[int, float] | None:
        if not (given := body.logit_bias):
            return None
        if len(given) > self.model.vocab_size:
            raise ApiError(400, "logit_bias has more ids than the vocabulary", "logit_bias")
        if bad := [key for key in given if not key.isdecimal()]:
            message = f"The keys of logit_bias must be token ids, and not {bad[:8]}"
            raise ApiError(400, message, "logit_bias")
        self._check_vocabulary(ids := [*map(int, given)], "logit_bias")
        try:
            return dict(zip(ids, _NUMBERS.validate_python([*given.values()]), strict=True))
        except ValidationError:
            raise ApiError(400, "The values of logit_bias must be numbers", "logit_bias") from None

    def _check_vocabulary(self, ids: list[int], name: str) -> None:
        size = self.model.vocab_size
        if strays := [each for each in (min(ids), max(ids)) if not 0 <= each < size] if ids else []:
            message = f"{name}: id {strays[0]} is out of vocabulary. The model has {size} tokens."
            raise ApiError(400, message, name)

    def _chat_text(self, body: protocol.Conversing) -> str:
        if (count := count_parts(body)) > self.model.max_model_len:
            raise self._too_long(f"at least {count}", 0, "messages")
        return chat_text(self.model, body)

    def _ids(
        self, prompt: str | list[int], body: Generating, specials: bool, name: str
    ) -> list[int]:
        wanted, keep = body.max_tokens or 0, body.truncate_prompt_tokens
        room = self.model.max_model_len - max(wanted, 1)
        if isinstance(prompt, str):
            encode, part = self.model.encode, 8 * max(room, 256)
            # A text far too long is known by its start. Cutting a word adds a few tokens at most.
            while keep is None and part < len(prompt) // 2:
                if (count := len(encode(prompt[:part], False)) - 64) > room:
                    raise self._too_long(f"at least {count}", wanted, name)
                part *= 2
            prompt = encode(prompt, specials)
        if keep is not None and room > 0:
            keep = min(len(prompt), room if keep < 0 else keep)
            prompt = (
                prompt[len(prompt) - keep :] if body.truncation_side == "left" else prompt[:keep]
            )
        if not prompt:
            raise ApiError(400, "The prompt is empty: the model needs a token to continue", name)
        if len(prompt) > room:
            raise self._too_long(str(len(prompt)), wanted, name)
        self._check_vocabulary(prompt, name)
        return prompt

    def _too_long(self, count: str, wanted: int, name: str) -> ApiError:
        """Client libraries know it by its first words or its code, which some seek in the text."""
        answer = f"max_tokens is {wanted}" if wanted else "that leaves no room for an answer"
        code = "context_length_exceeded"
        message = (
            f"This model's maximum context length is {self.model.max_model_len} tokens. "
            f"The prompt has {count} tokens, and {answer} ({code})."
        )
        return ApiError(400, message, name, code)

    def _spelled(self, ids: list[int], is_all: bool) -> str:
        """If the ids end inside a character, it comes with the answer that completes it."""
        if not self.model.tokenizer:
            return ""
        speller = Detokenizer(self.model.tokenizer, [], skip_special_tokens=False)
        text = "".join(map(speller.push, ids))
        return text + speller.held.decode(errors="replace") if is_all else text

    def _is_text(self, mark: str) -> bool:
        """Some tokenizers make a tool call's tag a special token, which the text leaves out."""
        tokenizer = needed(self.model.tokenizer)
        return tokenizer.special_ids.isdisjoint(tokenizer.encode(mark, False))


def _order(body: Generating, prompts: list[list[int]], params: SamplingParams) -> Order:
    usage = body.stream_options or protocol.StreamOptions()
    return Order(
        prompts,
        params,
        body.request_id,
        body.stream,
        usage_at_end=usage.include_usage,
        usage_throughout=usage.include_usage and usage.continuous_usage_stats,
        shows_ids=body.return_token_ids,
        spells_ids=body.return_tokens_as_token_ids,
        shows_prompt_logprobs=body.prompt_logprobs is not None,
    )


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, RecursionError, jinja2.TemplateError) as error:
        raise ApiError(400, str(error)) from error
