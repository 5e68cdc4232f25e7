"""Notebook 26d: admission control, the lock and recovery."""

import contextlib
import dataclasses
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any
from unittest import mock

from tinyvllm.course.grading.comparing import case, refuses, require, same
from tinyvllm.course.suites.checksum_model import (
    BLOCK_SIZE,
    crowd,
    drain,
    greedy,
    greedy_answer,
    likeliest,
    require_answer,
    require_empty,
)
from tinyvllm.course.suites.n26_overlap import checksum_core
from tinyvllm.course.suites.tiny_text import (
    END,
    PIECES,
    VOCAB,
    space_dropping_tokenizer,
    talking_model,
    text_of,
)
from tinyvllm.engine.detokenizer import Detokenizer
from tinyvllm.engine.engine import Engine
from tinyvllm.engine.request import Request
from tinyvllm.engine.stopping import extend
from tinyvllm.loading.tokenizer import Tokenizer
from tinyvllm.sampling_params import SamplingParams, StructuredOutputsParams

BLOCKS = 10
SLOTS = BLOCKS * BLOCK_SIZE
PROMPT = [5, 17, 2, 40]


def check_engine() -> None:
    for overlap in (False, True):
        with case(f"an engine with {overlap=} and {BLOCKS} KV blocks of {BLOCK_SIZE}"):
            _check_one_request(overlap)
            _check_order(overlap)
            _check_crowd(overlap)
            _check_abort(overlap)
            _check_recovery(overlap)
    _check_bad_moments()
    _check_replay()
    _check_lock()
    _check_options()
    _check_limits()
    _check_seeds()
    _check_text()


def _engine(
    overlap: bool = False,
    max_model_len: int = 50,
    seed: int = 0,
    eos: tuple[int, ...] = (),
    tokenizer: Tokenizer | None = None,
) -> Engine:
    core = checksum_core(overlap, BLOCKS, eos=eos)
    return Engine(core, core.runner.forward_pass.model.config, tokenizer, max_model_len, seed)


def _finish(engine: Engine) -> None:
    drain(engine.step, lambda: engine.has_work)


def _add(engine: Engine, prompt: list[int], params: SamplingParams) -> Request:
    request = engine.add(prompt, params)
    require(isinstance(request, Request), f"add returned {request!r:.60}, and not the Request.")
    require(request in engine.scheduler.waiting, "After add, the request is not waiting.")
    same(engine.has_work, True, "with a request waiting, has_work")
    return request


def _check_one_request(overlap: bool) -> None:
    engine = _engine(overlap)
    same(engine.has_work, False, "before any request, has_work")
    same(engine.step(), [], "the result of a step with no requests")
    request = _add(engine, list(PROMPT), greedy(5))
    chunks = engine.step() or []
    same([chunk[1:] for chunk in chunks], [(0, 4)], "the first step's list of (start, end)")
    same(request.computed, 4, "after the first step, request.computed")
    for _ in range(5 if overlap else 4):  # Overlap hands each token out a step later.
        engine.step()
    require_answer(request, PROMPT, greedy(5))
    require_empty(engine.scheduler)

    again = _add(engine, request.tokens, greedy(1))
    _finish(engine)
    same(again.cached_tokens, 6, "when 9 tokens come again, the number found in the prefix cache")

    eos = (END, greedy_answer(PROMPT, 3)[-1])
    engine = _engine(overlap, eos=eos)
    request = _add(engine, PROMPT, greedy(5))
    _finish(engine)
    with case(f"a model whose end tokens are {eos}"):
        require_answer(request, PROMPT, greedy(5), eos)


def _check_order(overlap: bool) -> None:
    engine = _engine(overlap)
    requests = [_add(engine, [9] * length, greedy(2)) for length in (2, 1, 6)]
    with case("prompts of 2, 1 and 6 tokens, added in that order, and a token budget of 7"):
        waiting = [request.prompt_length for request in engine.scheduler.waiting]
        advice = "The newest request is first in the queue. Serve them in the order of arrival."
        same(waiting, [2, 1, 6], "the list of the waiting prompts' lengths", {advice: [6, 1, 2]})
        found = [(requests.index(request), *span) for request, *span in engine.step() or []]
        wanted = [(0, 0, 2), (1, 0, 1), (2, 0, 4)]
        same(found, wanted, "the list of (request, start, end) that the first step returns")


def _check_crowd(overlap: bool) -> None:
    engine, work, requests = _engine(overlap), crowd(), []
    with case(f"{len(work)} requests that arrive over time, and overfill the pool"):
        for index, (prompt, params) in enumerate(work):
            requests.append(_add(engine, prompt, params))
            if index % 3 == 2:
                engine.step()
        _finish(engine)
        for request, (prompt, params) in zip(requests, crowd(), strict=True):
            require_answer(request, prompt, params)
        require_empty(engine.scheduler)
    names = [request.request_id for request in requests]
    require(len(set(names)) == len(names), f"Two requests have the same request_id: {names}.")


def _check_abort(overlap: bool) -> None:
    long = list(range(10, 20))
    for steps in range(5):
        with case(f"a request for 3 tokens that is aborted after {steps} steps"):
            engine = _engine(overlap)
            other, request = _add(engine, [9], greedy(6)), _add(engine, long, greedy(3))
            for _ in range(steps):
                engine.step()
            known, reason = list(request.tokens), request.finish_reason or "abort"
            for _ in range(2):
                engine.abort(request)
                same(request.finish_reason, reason, "its finish_reason")
                require(
                    request not in [*engine.scheduler.running, *engine.scheduler.waiting],
                    "The scheduler still has the request.",
                )
            _finish(engine)
            same(request.tokens, known, "its list of tokens")
            require_answer(other, [9], greedy(6))
            require_empty(engine.scheduler)
            engine.abort(other)
            with case("a request that is aborted after it has finished"):
                require_answer(other, [9], greedy(6))


class _Interrupt(BaseException):
    """Like KeyboardInterrupt, which is left for the person at the keyboard."""


def _check_recovery(overlap: bool) -> None:
    tokenizer = Tokenizer(talking_model())
    for part, steps in itertools.product(
        ["core.advance", "core.collect", "scheduler.remove"], (1, 3)
    ):
        engine, work = _engine(overlap, tokenizer=tokenizer), crowd()[:6]
        requests = [_add(engine, *each) for each in work]
        for _ in range(steps):
            engine.step()
        requests[0].logprobs = [{}] * 9  # More than it has tokens.
        owner, method = part.split(".")
        with case(f"Ctrl-C in {part}, after {steps} steps"):
            with (
                mock.patch.object(getattr(engine, owner), method, side_effect=_Interrupt),
                refuses("the interruption, which must reach the caller,", _Interrupt),
            ):
                _finish(engine)
            count = len(requests[0].tokens) - requests[0].prompt_length
            same(len(requests[0].logprobs), count, "the number of a request's logprobs")
            _finish(engine)
            for request, (prompt, params) in zip(requests, work, strict=True):
                require_answer(request, prompt, params)
                shown = request.tokens[
                    len(prompt) : -1 if request.finish_reason == "stop" else None
                ]
                alone = Detokenizer(tokenizer, prompt)
                same(request.text, "".join(map(alone.push, shown)), "the answer's text")
            require_empty(engine.scheduler)


def _check_bad_moments() -> None:
    engine = _engine()
    dropped, kept = _add(engine, [9], greedy(5)), _add(engine, PROMPT, greedy(5))

    def launch(chunks: Any, real: Any = engine.core.launch) -> Any:
        engine.abort(dropped)
        require(dropped.blocks, "The request lost its KV blocks while its step was being made.")
        return real(chunks)

    with case("an abort that comes in the middle of a step, from the same thread"):
        with mock.patch.object(engine.core, "launch", launch):
            engine.step()
        same(dropped.finish_reason, "abort", "after the step, its finish_reason")
    with case("a second Ctrl-C, during the recovery from the first"):
        with (
            mock.patch.object(engine.core, "advance", side_effect=_Interrupt),
            mock.patch.object(engine, "start_text", side_effect=_Interrupt),
            contextlib.suppress(_Interrupt),
        ):
            engine.step()
        _finish(engine)
        require_answer(kept, PROMPT, greedy(5))


def _check_replay() -> None:
    engine = _engine(tokenizer=space_dropping_tokenizer())
    engine.config = dataclasses.replace(engine.config, vocab_size=256)
    request = _add(engine, [0xC3], greedy(9))  # The first byte of an accented letter.
    for token in (0xA9, *b" a"):
        extend(request, token, ())
    text = request.text
    engine.recover()
    same(request.text, text, "after `recover`, a text that began inside a character")


def _check_lock() -> None:
    engine, is_free = _engine(), []

    def try_lock(*_: object) -> None:
        with ThreadPoolExecutor(1) as other:
            is_free.append(other.submit(engine.lock.acquire, False).result())
            if is_free[-1]:
                other.submit(engine.lock.release)

    with mock.patch.multiple(engine.core, add=try_lock, step=try_lock, abort=try_lock):
        engine.abort(engine.add(PROMPT, greedy(1)))
        engine.step()
    same(is_free, [False] * 3, "whether another thread could take the lock in add, abort and step")


def _check_options() -> None:
    engine = _engine(tokenizer=Tokenizer(talking_model()))
    plain = _add(engine, PROMPT, greedy(1))
    _finish(engine)
    found = plain.logprobs, plain.prompt_logprobs, plain.stop_strings
    same(found, (None,) * 3, "a plain request's (logprobs, prompt_logprobs, stop_strings)")
    # Appendix A promotes the real class.
    module = SimpleNamespace(StopStrings=lambda params: params.stop)
    with mock.patch.dict(sys.modules, {"tinyvllm.engine.stop_strings": module}):
        request = _add(engine, PROMPT, greedy(1, logprobs=0, prompt_logprobs=0, stop="x"))
    found = request.logprobs, request.prompt_logprobs, request.stop_strings
    what = 'with logprobs=0, prompt_logprobs=0 and stop="x", what the request keeps for the three'
    same(found, ([], [None], ["x"]), what)
    engine.scheduler.schedule()
    same(request.cached_tokens, 0, "with prompt_logprobs, the number found in the prefix cache")
    with refuses("a request with n=2"):
        engine.add(PROMPT, SamplingParams(n=2))
    params = SamplingParams(structured_outputs=StructuredOutputsParams(regex="a"))
    with mock.patch("tinyvllm.engine.prompts.guide_for", return_value=None):  # Appendix H's.
        _add(_engine(eos=(END,)), PROMPT, params)
        with refuses("structured output, from a model with no EOS token to end it,"):
            _engine().add(PROMPT, params)


def _check_limits() -> None:
    for max_model_len, length, most, wanted in [
        (11, 10, 5, 1),
        (11, 3, None, 8),
        (50, SLOTS, 5, 1),  # The last token of an answer needs no slot.
        (50, SLOTS - 4, 100, 5),
        (50, 1, None, SLOTS),
    ]:
        with case(
            f"a prompt of {length} tokens, max_tokens={most}, {max_model_len=}, {SLOTS} slots"
        ):
            engine, prompt = _engine(max_model_len=max_model_len), list(range(length))
            request = _add(engine, prompt, greedy(most))
            same(request.max_length, length + wanted, "the request's max_length")
            _finish(engine)
            require_answer(request, prompt, greedy(wanted))

    for what, max_model_len, prompt in [
        ("a prompt of max_model_len tokens", 11, [4] * 11),
        ("a prompt that is longer than max_model_len", 11, [4] * 12),
        (f"a prompt of {SLOTS + 1} tokens, for a pool of {SLOTS} slots,", 50, [4] * (SLOTS + 1)),
        ("an empty prompt", 50, []),
        (f"token id {VOCAB}, in a vocabulary of {VOCAB},", 50, [4, VOCAB]),
        ("a negative token id", 50, [-1, 4]),
    ]:
        engine = _engine(max_model_len=max_model_len)
        with refuses(what):
            engine.add(prompt, greedy(2))
        require(not engine.scheduler.waiting, f"The engine refused {what} but has queued it.")

    engine, prompt, params = _engine(), list(PROMPT), greedy(4)
    request = _add(engine, prompt, params)
    prompt[0], params.stop_token_ids = 77, greedy_answer(PROMPT, 1)
    _finish(engine)
    with case("a caller who changes the prompt and the SamplingParams after add"):
        require_answer(request, PROMPT, greedy(4))


def _check_seeds() -> None:
    def drawn(seed: int) -> list[int]:
        engine = _engine(seed=seed)
        return [engine.add(PROMPT, SamplingParams()).seed for _ in range(20)]

    seeds = drawn(3)
    require(len(set(seeds)) == 20, "Requests with no seed of their own were given the same one.")
    require(0 <= min(seeds) <= max(seeds) < 2**64, "A request's seed does not fit in 64 bits.")
    require(seeds == drawn(3), "Two engines with the same seed gave their requests other seeds.")
    require(seeds != drawn(4), "Engines with different seeds gave their requests the same seeds.")
    for given, wanted in [(0, 0), (-2, 2**64 - 2), (2**64 + 5, 5)]:
        request = _engine().add(PROMPT, SamplingParams(seed=given))
        same(request.seed, wanted, f"with seed={given}, the request's 64-bit seed")


def _check_text() -> None:
    engine = _engine(tokenizer=Tokenizer(talking_model()))
    for first, skip in [(PIECES.index(b" fox"), True), (END, True), (END, False)]:
        prompt = next([40, x] for x in range(VOCAB) if likeliest([40, x]) == first)
        request = _add(engine, prompt, greedy(4, skip_special_tokens=skip))
        _finish(engine)
        wanted = text_of(greedy_answer(prompt, 4), skip)
        same(request.text, wanted, f"with skip_special_tokens={skip}, the answer's text")

    engine = _engine(tokenizer=space_dropping_tokenizer())
    prompt = next([x, 65] for x in range(VOCAB) if likeliest([x, 65]) == ord(" "))
    request = _add(engine, prompt, greedy(1))
    _finish(engine)
    with case("a tokenizer that drops the space at the start of a text, as Llama 2's does"):
        same(request.text, " ", "the answer's text")
