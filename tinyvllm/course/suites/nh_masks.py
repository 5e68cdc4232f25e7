"""Appendix H: the guide, the masks on the device, and the pacer."""

from concurrent.futures import Future
from typing import Any
from unittest import mock

import llguidance
import numpy as np

from tinyvllm.course.grading.comparing import case, compare, require, same
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.waiting import copies, require_no_waits
from tinyvllm.device import hold_launches, to_device
from tinyvllm.engine import pacing
from tinyvllm.engine.chunk import Chunk
from tinyvllm.engine.request import Request
from tinyvllm.sampling import guide as guiding
from tinyvllm.sampling.grammars import Grammar
from tinyvllm.sampling.guide import Guide
from tinyvllm.sampling.lark import trie_of
from tinyvllm.sampling.masking_ahead import start_masks
from tinyvllm.sampling.masks import TokenMasks
from tinyvllm.sampling.metadata import SamplingRow
from tinyvllm.sampling_params import SamplingParams

TEXTS = [b"ab", b"abba", "abé".encode(), b"baaab"]
PIECES = {1: b"a", 9: b"b", 31: b"ab", 32: b"\xc3", 33: b"\xa9", 36: b"ba"}
A, B, AB, HALF, REST, BA = PIECES
EOS = (3, 34)


def check_masks() -> None:
    _check_guide()
    _check_processor()
    _check_pacer()


def _guide(vocab: int, narrow: Any = None, **limits: Any) -> Guide:
    """For one of TEXTS. The last token is another "a"."""
    trie = trie_of([PIECES.get(token, b"") for token in range(vocab - 1)] + [b"a"], [])
    rules = '"a"+ | start start' if limits else " | ".join(f'"{x.decode()}"' for x in TEXTS)
    lark = f'start: {rules}\n%llguidance {{"no_forcing": true}}'
    start = llguidance.LLMatcher(
        trie, lark, log_level=0, limits=llguidance.LLParserLimits(**limits)
    )
    return Guide(vocab, Grammar(start, start.compute_bitmask(), 0.5), narrow)


def _allowed(answer: list[int], vocab: int, eos: tuple[int, ...] = EOS) -> list[int]:
    pieces = PIECES | {vocab - 1: b"a"}
    text = b"".join(pieces.get(token, b"?") for token in answer)
    going = [x for x in pieces if any(each.startswith(text + pieces[x]) for each in TEXTS)]
    return sorted([*going, *(eos if text in TEXTS or not going else ())])


def _tokens(mask: bytearray, vocab: int) -> list[int]:
    same(len(mask), 4 * (vocab // 32 + 1), "the number of bytes in a mask")
    return [token for token in range(vocab) if mask[token // 8] >> token % 8 & 1]


def _check_guide() -> None:
    # An answer grows, is cut back, goes wrong, ends, and is swapped for another.
    answers = [[], [A], [A, B], [A, B, HALF], [A, B, HALF, REST], [A, B, B], [A, B, B, B], [A]]
    answers += [[A, B, B, A], [A, B, EOS[0]], [A, B], [BA, A], [BA, A, AB], [BA, A, A], [], [AB]]
    for vocab in (38, 64):
        guide = _guide(vocab)
        for before, answer in zip([None, *answers], answers, strict=False):
            for eos in (EOS, (5,)):
                with case(f"the texts {TEXTS}, the tokens {PIECES}, {eos=}, {before=}, {answer=}"):
                    found = _tokens(guide.mask(answer, eos), vocab)
                    same(found, _allowed(answer, vocab, eos), "the list of allowed tokens")
        same(guide.failures, {}, "with a matcher that never failed, the guide's `failures`")

    def narrow(mask: bytearray, answer: list[int]) -> None:
        mask[0] &= ~(1 << len(answer))

    with case("no grammar, and a `narrow` that clears the bit of the answer's length"):
        found = _tokens(Guide(38, None, narrow).mask([7, 7], EOS), 38)
        same(found, [0, 1, *range(3, 38)], "the list of allowed tokens")

    guide = _guide(38)
    with mock.patch.object(guiding, "time", mock.Mock(perf_counter=iter(range(99)).__next__)):
        guide.mask([], EOS)
        same(guide.peak, 0.5, "after the first mask, which came with the grammar, guide.peak")
        guide.mask([A], EOS)
        same((guide.peak, guide.spare), (1, 1), "after a mask that took 1 s, (peak, spare)")
        guide.peak = 10.0
        guide.mask([A], EOS)
    require(1 < guide.peak < 10, "After a quicker mask, `peak` should fall, but not all the way.")
    matcher = guide.matcher
    for answer in ([A, B], [A, B, B], [A, B, HALF]):
        guide.mask(answer, EOS)
    require(guide.matcher is matcher, "The guide began afresh, where it could go on or roll back.")
    for answer in ([A, B], [A]):
        with case(f"a mask made ahead for {[A, B]}, and the answer {answer}"):
            start_masks({guide: [A, B]})
            guide.matcher = spy = mock.Mock(wraps=guide.matcher)
            found = _tokens(guide.mask(answer, EOS), 38)
            same(found, _allowed(answer, 38), "the list of allowed tokens")
            same(spy.compute_bitmask.called, answer == [A], "whether it was made again")
            guide.matcher = spy._mock_wraps


def _params(guide: Any) -> SamplingParams:
    params = SamplingParams()
    params.guide = guide
    return params


@on_each_device
def _check_processor() -> None:
    vocab, processor, noise = 1301, TokenMasks(EOS), np.random.default_rng(0)
    params = {"p": _params(None), "x": _params(_guide(vocab)), "y": _params(_guide(vocab))}
    answers: dict[str, list[int]] = {"p": [], "x": [], "y": [A]}
    steps: list[dict[str, int]] = [{"p": B, "x": AB, "y": B}, {"y": HALF, "p": A, "x": B}]
    steps += [{"x": vocab - 1}, {"y": REST, "x": EOS[0]}]
    for before, step in zip([{}, *steps], steps, strict=False):
        values = noise.standard_normal((len(step), vocab)).astype(np.float32)
        values[:, A], values[:, EOS[0]] = np.nan, -np.inf
        rows, wanted = [], values.copy()
        for row, name in zip(wanted, step, strict=True):
            tokens = None if name in before else [B, B, *answers[name]]
            rows.append(SamplingRow(name, params[name], 0, 2 + len(answers[name]), 2, tokens))
            if name != "p":
                allowed = np.isin(np.arange(vocab), _allowed(answers[name], vocab))
                row[:] = np.where(allowed, np.fmax(row, -1e30), -np.inf)
            else:
                row[A] = values[[*step].index(name), A] = 0
        logits, drawn = to_device(values), to_device([*step.values()], np.int32)
        with case(f"rows for {[*step]}, after rows for {[*before]}. The answers are {answers}"):
            with copies() as events:
                processor.apply(logits, rows)
                processor.accept(drawn)
            require_no_waits(events)
            compare(logits, wanted, "the masks applied")
        for name, token in step.items():
            answers[name] = [*answers[name], token]
    with copies() as events:
        launches = hold_launches(
            lambda: processor.apply(logits, [rows[0]._replace(params=params["p"])] * 2)
        )
        processor.accept(drawn)
    require(not launches and not events, "No request has a guide, and yet something was queued.")


def _request(name: str, guide: Any = None, in_flight: int = 1) -> Request:
    return Request(name, [B, A], 1, 99, _params(guide), 0, in_flight=in_flight)


def _check_pacer() -> None:
    sent: list[str] = []

    def costing(name: str, peak: float, in_flight: int = 1, grammar: str = "") -> Request:
        guide = mock.Mock(peak=peak, spare=0, ahead=None, label=name, grammar=grammar or name)
        return _request(name, guide, in_flight)

    def start(answers: dict[Any, list[int]]) -> Future[Any]:
        same([*answers.values()], [[A]] * len(answers), "each answer that was sent ahead")
        sent.append("".join(guide.label for guide in answers))
        for guide in answers:
            guide.ahead = job, None
        return job

    def chosen(*requests: Request, tokens: int = 1, waited: float = 1e-3) -> str:
        clock.perf_counter.side_effect = [0, waited]
        same(pacer.wait(lambda: "tokens"), "tokens", "what `wait` returns")
        chunks = pacer.choose([Chunk(each, 2 - tokens, 2) for each in requests])
        return "".join(chunk.request.request_id for chunk in chunks)

    clock, job = mock.Mock(), Future[Any]()
    with mock.patch.multiple(pacing, time=clock, start_masks=start):
        pacer, plain, slow = pacing.Pacer(), _request("p"), costing("s", 1.5 * pacing.ALONE)
        quick = [costing(name, 0.4e-3 * pacing.SHARE) for name in "abc"]
        same(chosen(*quick, plain, waited=0), "p", "when the host has no time to spare, the step")
        for _ in range(60):
            chosen(plain)
        with case("a plain request p, and a, b and c, of whose masks two fit the spare time"):
            same(chosen(*quick, plain), "abp", "the step")
            same(chosen(*quick), "abc", "without p, the step")
        with case("a plain request p, and s, whose masks are very slow"):
            same(chosen(slow, plain, waited=9), "p", "just after a long prompt, the step")
            same(chosen(slow), "s", "without p, the step")
            same(chosen(slow, plain, tokens=2), "sp", "when they are prompts, the step")
            same(sent, [], "while their last tokens are in flight, what was sent ahead")
        with case("a plain request p; s, which is very slow; and x, y and z, which do not fit"):
            slow.in_flight, (x, y, z) = 0, (costing(name, 2e-3, 0) for name in "xyz")
            same(chosen(slow, x, y, plain), "p", "the step")
            same([chosen(slow, x, y, z, plain) for _ in "12"], ["p"] * 2, "meanwhile, each step")
            same(sent, ["s", "xy"], "so far, what was sent ahead")
            job.set_result({})
            same(chosen(slow, x, y, z, plain), "sxyp", "once the masks are made, the step")
            same(sent, ["s", "xy", "z"], "three steps after the first, what was sent ahead")
        with case("one grammar for the slow j, k and m and the quick q; others for x and a"):
            job, sent[:] = Future(), []
            j, k, m = (costing(name, 0.6 * pacing.ALONE, 0, "one") for name in "jkm")
            q, a, x = costing("q", 1e-5, 0, "one"), quick[0], costing("x", 2e-3, 0)
            same([chosen(q, plain) for _ in "123"], ["qp"] * 3, "with no job, each step")
            same(chosen(q, j, k, x, a, plain), "ap", "as a helper takes the grammar, the step")
            same({chosen(q, j, k, m, a, plain) for _ in range(9)}, {"ap"}, "meanwhile, each step")
            chosen(m, plain)
            same(sent, ["jk", "x"], "while a helper has the grammar, what was sent ahead")
            job.set_result({})
            job = Future()
            same(chosen(q, j, k, m, plain), "qjkp", "when the grammar comes free, the step")
            same(chosen(q, m, plain), "p", "as a helper takes it again, the step")
            q.tokens.pop()
            same(chosen(q, m, plain), "qp", "if q needs only its first mask, the step")
        with case("no plain request; a; and then u and v, which are very slow, one step apart"):
            for name in "uv":
                chosen(a, costing(name, 2 * pacing.ALONE, 0))
            same(sent[-2:], ["u", "v"], "with nobody to rest for, what was sent ahead")
        with case("a mask that is still being made, and a host that comes to wait for nothing"):
            same(clock.sleep.call_count, 0, "while the host had time to spare, the count of sleeps")
            for _ in range(30):
                chosen(m, plain, waited=0)
            require(clock.sleep.called, "The loop never let a helper have the interpreter lock.")

    with case("a grammar that is so ambiguous that the matcher gives up"):
        request = _request("e", guide := _guide(38, max_items_in_row=12))
        while not guide.failures and len(request.tokens) < 40:
            found = _tokens(guide.mask(request.tokens[1:], EOS), 38)
            request.tokens.append(A)
        same(found, [*EOS], "the list of allowed tokens")
        for each in (request, plain):
            each.finish_reason = "stop"
            pacer.finish(each)
        same((request.finish_reason, plain.finish_reason), ("error", "stop"), "each finish_reason")
